#pragma once

#include <span>

#include "shard/replication/greeting.h"
#include "shard/replication/membership.h"

namespace ostraca::replication {

// What a member tells clients about itself and its set.
struct Description {
  MemberState state = MemberState::kStartup;
  MembershipPtr membership;  // Null before initiation.
  ServerId self = kNobody;
  ServerId primary = kNobody;
  Term term = 0;

  bool operator==(const Description&) const = default;

  std::string primary_host() const;  // Empty if none is known.
  std::string connection_string() const;
  void add_to_hello(ClusterTime applied_time, Builder& out) const;
  // The reply to replSetGetStatus, given a probe of each member in the document's order.
  Document status(std::span<const Probe> probes) const;
};

std::string_view state_name(MemberState state);

}  // namespace ostraca::replication
