#pragma once

#include <optional>
#include <span>

#include "shard/replication/set_config.h"

namespace ostraca::replication {

struct Server {
  ServerId id = kNobody;
  std::string host;
  bool voter = false;
};

// The content of a membership entry. It holds from when it is appended, committed or not.
// `config` is what the user asked for, and `servers` is how far the leader has come with it.
struct Membership {
  SetConfig config;
  std::vector<Server> servers;
  // The term of the latest initiation or forced reconfiguration. Members of an earlier epoch are
  // not listened to, or a majority that was given up for lost could return and overwrite the set.
  Term epoch = 0;
  bool lone = false;  // Made by a process without --replSet.

  Buffer encode() const;
  static std::shared_ptr<const Membership> decode(std::string_view bytes);  // Throws Error.

  const Server* find(ServerId id) const;
  const Server* find(std::string_view host) const;
  const MemberConfig* member(ServerId id) const;  // Null for a server on its way out.
  double priority(ServerId id) const;
  bool is_voter(ServerId id) const;
  std::size_t voter_count() const;
  // Whether `servers` is all that `config` asks for.
  bool is_complete() const;
};

using MembershipPtr = std::shared_ptr<const Membership>;

// Which server answers at a host.
struct Sighting {
  std::string host;
  ServerId id = kNobody;
};

// What the leader knows of the servers, itself included.
struct Observations {
  ServerId leader = kNobody;
  std::span<const Sighting> sightings;
  FunctionRef<bool(ServerId)> is_responsive;
  FunctionRef<bool(ServerId)> is_caught_up;
};

// The next step from `servers` towards `config`, if one can be taken now. A step changes one
// server and keeps the order of the others. Servers join and leave as standbys, the leader keeps
// its vote, and a majority of the resulting voters is responsive.
std::optional<Membership> plan_membership_step(const Membership& current, const Observations& seen);

}  // namespace ostraca::replication
