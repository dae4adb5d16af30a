#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <string_view>

#include "proto/document.h"
#include "server/net/socket.h"
#include "shard/replication/state_machine.h"

namespace ostraca {
class CommandTable;
}

namespace ostraca::replication {

class CommittedLog;

struct ReplicaOptions {
  static constexpr std::uint64_t kDefaultLogRetentionBytes = 128ULL << 20U;

  // For the log, the vote and checkpoints in transit; created if missing. It must be on the
  // state machine's file system.
  std::string directory;
  // Empty for a lone one-member set named "ostraca", which initiates itself and has whatever
  // address it is started on.
  std::string set_name;
  bool configsvr = false;
  // How this process names itself in a configuration that it makes up: a lone set's, or that of
  // a replSetInitiate without one. An empty or wildcard host stands for the machine's name.
  net::Address address;
  // How much log to keep, for change streams and for members that fall behind.
  std::uint64_t log_retention_bytes = kDefaultLogRetentionBytes;
  // A member stores no further entries while it has this much to apply.
  std::uint64_t max_apply_lag_bytes = UINT64_MAX;
  // Called after state() or describe() changed, on one of the replica's threads with no lock
  // held. It must not suspend. Never called before start() or after stop().
  std::function<void()> on_change;
};

enum class MemberState : std::uint8_t {
  kStartup,     // Has no configuration yet.
  kPrimary,     // From after StateMachine::start_leading() until writes are refused.
  kSecondary,   // Serves reads of a committed, possibly older, state.
  kRecovering,  // Is copying a checkpoint, or has yet to catch up after joining.
  kRemoved,     // Is not in its own configuration.
};

// One member of a replica set. It owns an event loop, a log-writer thread and an applier thread.
// Threading: any thread or fiber, unless noted.
class Replica {
 public:
  // Recovers the log, and throws Error if it is damaged or belongs to another set. Calls only
  // durable_index() on the state machine, which must outlive the replica.
  Replica(ReplicaOptions options, StateMachine& machine);
  ~Replica();  // Calls stop().

  // The process should be answering commands by now. A sole voter is primary when this returns.
  void start();
  // Hands leadership to a caught-up member if it can within about a second, calls
  // stop_leading() if need be, and joins the threads. The state machine is not called afterwards.
  void stop();

  // Appends `bytes` to the next log entry; never suspends. Calls must not overlap, and their order
  // is the log's. Throws Error(NotWritablePrimary), having queued nothing, unless this member
  // takes writes in `term`. Refusals are not final: after a failed step-down the same term takes
  // writes again, with every accepted proposal still in order. An accepted proposal is applied
  // here before stop_leading(), or else its outcome is unknown.
  void propose(Term term, std::string_view bytes);
  // Sends what has been proposed on its way. Cheap, and cheaper still if nothing is waiting.
  void flush();

  // Returns once no other member can have become primary before the call: at once while the lease
  // holds, or else after its renewal. Throws Error(NotWritablePrimary).
  void confirm_primary(Term term);

  // For a write that adds data. Throws Error(OutOfDiskSpace) if this member's disk is nearly full,
  // or that of a follower without which there is no majority.
  void require_disk_room() const;

  CommittedLog& committed_log();

  MemberState state() const;  // One atomic load.
  const std::string& set_name() const;
  std::string primary_address() const;  // "host:port", or empty if none is known.
  // "name/host:port,host:port", without the hidden members; empty before initiation.
  std::string connection_string() const;
  // Adds the replica-set fields of a hello reply, all but isWritablePrimary.
  void describe(Builder& out) const;
  // {state, term, appliedIndex, logBytes}, and on a primary the others, as it last heard of them:
  // members: [{name, responsive, lagMillis, lagEntries}].
  Document progress() const;

  // `w` is a write concern's field of that name, and may be missing.
  // Throws Error(UnsatisfiableWriteConcern) or Error(UnknownReplWriteConcern).
  void check_write_concern(Value w) const;
  // Waits until the members that `w` asks for have applied all that this one has applied so far.
  // Returns at once for 0, 1, "majority" and a missing value, and false at the deadline. Throws
  // as check_write_concern() does, and Error(PrimarySteppedDown).
  bool wait_for_members(Value w, net::Deadline deadline);

  struct Impl;
  Impl& impl() { return *impl_; }

 private:
  std::unique_ptr<Impl> impl_;
};

// The replSet... commands, and those that members send each other.
void add_commands(CommandTable& table, Replica& replica);

}  // namespace ostraca::replication
