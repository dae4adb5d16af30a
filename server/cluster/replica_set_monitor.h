#pragma once

#include <atomic>
#include <deque>
#include <mutex>

#include "server/cluster/replica_set_client.h"
#include "server/net/sync.h"

namespace ostraca::cluster {

// Keeps an awaitable hello open to each member of a set, so that it learns of a change at once and
// costs almost nothing otherwise. Thread-safe. The addresses that it gives last as long as it does.
class ReplicaSetMonitor {
 public:
  ReplicaSetMonitor(const ConnectionString& seeds, net::Loop& loop);

  void add_seeds(std::span<const net::Address> hosts);
  ConnectionString connection_string() const;
  // Stops watching. No member is ever selected again.
  void retire();
  bool is_retired() const { return retired_; }

  // Null if no member suits. For the primary it takes no lock.
  const net::Address* try_select(const ReadPreference& preference);
  // Waits for one. Null at the deadline.
  const net::Address* select(const ReadPreference& preference, net::Deadline deadline);
  // Another member that suits, to race with `chosen`. Null if there is none.
  const net::Address* select_rival(const ReadPreference& preference, const net::Address* chosen);
  // Tells a frozen member from one that is slow over a command: whether it has left a hello
  // unanswered for long. Ask again and again, since it is the asking that sends one.
  bool is_silent(const net::Address* host);
  bool is_down() const;
  // The back-off after `failed` let a command down: ends early if another primary is known.
  void pause_after(const net::Address* failed, net::Deadline deadline);

 private:
  struct Member {
    const net::Address address;
    MemberState state;
    std::string election_id;  // Empty unless it says that it is the primary.
    bool listed = true;       // A seed, or in the set's list of hosts.
    bool watched = false;
    bool unreachable = false;
    net::Deadline probed_at;
    bool owes_answer = false;  // To that probe.
  };

  void watch(Member& member);
  Document ask(Member& member, DocumentView known_version);
  void pause_unreachable();
  void probe(Member& member);
  void check_deposed(const net::Address& address);

  // These need the mutex.
  Member& enlist(const net::Address& address);
  void take_hello(Member& member, DocumentView hello);
  void take_hosts(DocumentView hello, bool authoritative);
  void choose_primary();
  const net::Address* pick(const ReadPreference& preference, const net::Address* except = nullptr);

  const std::string set_name_;
  net::Loop& loop_;
  std::atomic<const Member*> primary_ = nullptr;
  std::atomic<bool> retired_ = false;

  mutable std::mutex mutex_;
  std::deque<Member> members_;  // Never shrinks, so that addresses stay valid.
  net::Condition changed_;
  net::Condition wanted_;  // A command has begun to wait for a member.
  std::size_t turn_ = 0;

  net::TaskGroup tasks_;
};

}  // namespace ostraca::cluster
