#pragma once

#include <optional>
#include <string>

#include "shard/replication/consensus.h"
#include "shard/replication/log.h"

namespace ostraca::replication {

// How a member could recover from damage, as far as its files still tell.
struct Prospects {
  bool can_copy_state = false;  // Another voter can become primary, and then send a checkpoint.
  bool can_rejoin = false;      // The other voters are a majority, and so can admit a new identity.
};
Prospects assess(const std::string& directory);  // That of a Folder that is not open.

// All that a member keeps on disk: its identity and vote, its log, and checkpoints in transit.
// Failures throw Error. Threading: as for Log; the other calls must not overlap with themselves.
class Folder {
 public:
  // Finishes or forgets an interrupted installation, and checks that the log contains the state
  // machine's `durable_index`. `home` says where this process runs.
  // The state may instead be empty, if another member can replace it.
  Folder(std::string directory, std::string home, std::uint64_t max_segment_bytes,
         Index durable_index);

  Consensus::Recovered recovered() const;
  Log& log() { return log_; }

  void save_vote(Vote vote);
  // Whether the folder was last used elsewhere, so that it may be a copy of a running member's.
  bool has_moved() const { return has_moved_; }
  // Durably records that it is used here now, under a new id if it is a copy.
  void settle_in(bool is_copy);

  std::string incoming_path() const { return directory_ + "/incoming"; }
  std::string outgoing_path(std::uint64_t number) const;
  // Replaces the state by the checkpoint in incoming_path(), and the log by an empty one after
  // `base`. A crash leaves both replaced or neither.
  void install(const LogBase& base, StateMachine& machine);
  // The same for the state alone, if the log contains `base`.
  void install_state(const LogBase& base, StateMachine& machine);

 private:
  std::string identity_path() const { return directory_ + "/identity"; }
  std::string intent_path() const { return directory_ + "/installing"; }
  void recover_installation();
  void check_log_reaches_state();
  void load_identity();
  void save_identity();

  std::string directory_;
  std::string home_;
  Index durable_index_;
  Log log_;
  ServerId self_ = kNobody;
  Vote vote_;
  bool has_moved_ = false;
  bool lacks_state_ = false;
};

}  // namespace ostraca::replication
