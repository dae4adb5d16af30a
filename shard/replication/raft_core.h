#pragma once

#include <memory>
#include <span>
#include <vector>

#include "shard/replication/log_outline.h"
#include "shard/replication/message.h"

namespace ostraca::replication {

enum class Role : std::uint8_t { kFollower, kPreCandidate, kCandidate, kLeader };

// libraft's state machine, in our types. It decides votes, elections, which entries a follower
// keeps, and what is committed. It is given no clock and no payloads, and what it would send to
// followers is dropped, since it can neither measure bytes nor hold a lease: see Followers.
// The guards are named after the defects of libraft 0.22.1 that docs/replication.md lists.
class RaftCore {
 public:
  // Starts as a follower. The log is known to be committed up to `committed`, and is on disk up to
  // `stored`, which is no lower. Messages to send are added to `outbox`.
  RaftCore(ServerId self, Vote vote, const LogOutline& log, Index committed, Index stored,
           std::vector<Message>& outbox);
  ~RaftCore();

  Role role() const;
  Vote vote() const;
  Index commit() const;

  // Whichever call makes this a leader has also appended one empty entry.
  // Returns the index of the first entry to write, or 0. An append must match at its anchor, at or
  // above the commit index, and an append's reply must be no refusal.
  Index receive(const Message& message);
  // Asks for pre-votes; a sole voter wins at once. For a voter whose log is all on disk.
  void campaign();

  void submit();
  void submit_change(std::span<const Server> servers);
  // For a follower, whenever its latest membership entry has changed.
  void set_servers(std::span<const Server> servers);

  void stored(Index index);
  void forget_through(Index index);

 private:
  struct Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace ostraca::replication
