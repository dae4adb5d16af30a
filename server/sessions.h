#pragma once

#include <array>
#include <atomic>
#include <functional>
#include <mutex>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "proto/document.h"
#include "server/net/task.h"

namespace ostraca {

class CursorTable;
class Parameters;

// Some sessions, or all of them.
class SessionSet {
 public:
  explicit SessionSet(std::vector<Uuid> ids);
  static SessionSet all() { return {}; }
  static SessionSet of_users(std::vector<std::string> uids);  // At least one. See auth::Caller.

  bool contains(const Uuid& id) const;
  const std::optional<std::vector<Uuid>>& ids() const { return ids_; }  // Empty unless listed.
  const std::vector<std::string>& users() const { return users_; }

 private:
  SessionSet() = default;

  std::optional<std::vector<Uuid>> ids_;
  std::vector<std::string> users_;
};

// What sessions hold in this process. A session is only an id that the client chose, so one that
// runs nothing and holds nothing costs only the time of its last use. Thread-safe; call it from
// fibers.
//
// Transactions and most cursors have time limits of their own. A cursor with noCursorTimeout lasts
// until its session has been idle for the session timeout.
class SessionTable {
  struct Stripe;

 public:
  SessionTable(CursorTable& cursors, const Parameters& parameters)
      : cursors_(cursors), parameters_(parameters) {}

  // What becomes of a new session once there are maxSessions. A refusal throws
  // Error(TooManyLogicalSessions).
  enum class WhenFull { kRefuse, kGoUnlisted };
  // Says how a session is to be listed. It is called only for one that is new here.
  using Labeller = FunctionRef<Document()>;
  static constexpr auto kNoLabel = [] { return Document(); };

  // A command that runs in a session: it counts as use, and kill() interrupts it.
  class Use {
   public:
    Use(SessionTable& table, const Uuid& id, net::Deadline now = net::Clock::now(),
        WhenFull when_full = WhenFull::kGoUnlisted, Labeller label = kNoLabel);
    ~Use();
    Use(const Use&) = delete;
    Use& operator=(const Use&) = delete;

   private:
    friend class SessionTable;

    Stripe& stripe_;
    Uuid id_;
    net::Task& task_;
    std::size_t place_ = 0;
    bool killed_ = false;
  };

  // What the node does for sessions besides closing their cursors. Set before the server starts.
  struct Hooks {
    // They are over: their open transactions must be aborted.
    std::function<void(const SessionSet&)> ended;
    // After `ended`, for a kill: other nodes must do the same.
    std::function<void(const SessionSet&)> killed;
    // From time to time: these are alive, and their cursors may need some on other nodes.
    std::function<void(const std::vector<Uuid>&)> alive;
  };
  Hooks& hooks() { return hooks_; }

  void refresh(const Uuid& id, WhenFull when_full = WhenFull::kGoUnlisted,
               Labeller label = kNoLabel);
  void end(const SessionSet& sessions);
  // Also interrupts their commands, other than the caller's.
  void kill(const SessionSet& sessions);
  struct Entry {
    net::Deadline last_used;
    Document label;  // May be empty.
  };
  std::vector<std::pair<Uuid, Entry>> list();  // Those used within the session timeout.
  Document label_of(const Uuid& id);
  std::size_t size() const { return size_; }
  // For one background task, every few seconds.
  void expire_idle();

 private:
  static constexpr std::size_t kStripes = 32;

  struct Hash {
    std::size_t operator()(const Uuid& id) const noexcept {
      return std::hash<std::string_view>()({id.bytes.data(), id.bytes.size()});
    }
  };

  struct Stripe {
    std::mutex mutex;
    std::vector<Use*> running;
    std::unordered_map<Uuid, Entry, Hash> listed;
  };

  Stripe& stripe_of(const Uuid& id);
  // With the stripe's mutex held.
  void note_use(Stripe& stripe, const Uuid& id, net::Deadline now, WhenFull when_full,
                Labeller label);

  CursorTable& cursors_;
  const Parameters& parameters_;
  Hooks hooks_;
  std::array<Stripe, kStripes> stripes_;
  std::atomic<std::size_t> size_ = 0;
  net::Deadline last_announced_ = net::Clock::now();
};

}  // namespace ostraca
