#pragma once

#include <atomic>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <string>

#include "server/commands/command.h"
#include "server/net/task.h"

namespace ostraca {

class Error;
class Operation;
class Parameters;

// Decides which finished commands go to the log and to their database's system.profile, and puts
// them there. Thread-safe.
class Profiler {
 public:
  static constexpr std::string_view kCollection = "system.profile";
  static constexpr std::size_t kMaxCommandBytes = 50 << 10;  // In an entry.

  explicit Profiler(Parameters& parameters) : parameters_(parameters) {}

  // Whether the profile command's level is one that fills system.profile.
  static bool keeps_entries(std::int64_t level);
  // False if the running command, as it stands, will be neither logged nor profiled, so that its
  // plan need not be described.
  bool may_report(const Context& context) const;

  // Either `reply` or `error` is null. It may suspend.
  void observe(const Operation& operation, net::Duration taken, const Document* reply,
               const Error* error);

  // The profile command.
  Document configure(Context& context, const Arguments& args);
  void forget(std::string_view database);

  // A router sets this before the server starts, and it serves the command in place of configure().
  std::function<Document(Context&, const Arguments&)> configure_cluster;

 private:
  struct Selector;
  enum class Level { kOff, kSlow, kAll };
  struct Setting {
    Level level = Level::kOff;
    std::shared_ptr<const Selector> filter;  // Stands in for slowms and sampleRate.
  };

  Setting setting_of(std::string_view database);
  void set(std::string_view database, Setting setting);
  bool is_sampled() const;

  Parameters& parameters_;
  std::atomic<double> sample_rate_ = 1;
  std::atomic<bool> any_setting_ = false;
  std::mutex mutex_;
  std::map<std::string, Setting, std::less<>> settings_;
};

}  // namespace ostraca
