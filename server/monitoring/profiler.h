#pragma once

#include <atomic>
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
  explicit Profiler(Parameters& parameters) : parameters_(parameters) {}

  // Either `reply` or `error` is null. It may suspend.
  void observe(const Operation& operation, net::Duration taken, const Document* reply,
               const Error* error);

  // The profile command.
  Document configure(Context& context, const Arguments& args);
  void forget(std::string_view database);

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
