#pragma once

#include <string>
#include <vector>

#include "proto/error.h"
#include "proto/fields.h"
#include "shard/replication/entry.h"
#include "shard/replication/replica.h"

// The commands that members send each other.
namespace ostraca::replication {

inline constexpr std::string_view kStreamCommand = "_replSetStream";
inline constexpr std::string_view kCheckpointCommand = "_replSetCheckpoint";
inline constexpr std::string_view kProbeCommand = "_replSetProbe";
inline constexpr std::string_view kIdentityCommand = "_replSetCheckIdentity";

// The body of every command but the probe: who is calling.
struct Greeting {
  std::string set_name;
  ObjectId set_id;
  bool configsvr = false;
  Term epoch = 0;
  ServerId server = kNobody;
  std::uint64_t process = 0;
  std::string host;
  Index last = 0;

  Document to_command(std::string_view name) const;
  static Greeting decode(DocumentView command);
};

// The reply to a probe: who answers at a host, and how it is.
struct Standing {
  std::uint64_t process = 0;  // Random at each start.
  ServerId server = kNobody;
  std::string set_name;  // As on its command line.
  ObjectId set_id;       // Zeros if it has joined none.
  bool configsvr = false;
  bool has_data = false;
  bool is_initiating = false;
  MemberState state = MemberState::kStartup;
  Term last_term = 0;
  Index last = 0;
  ClusterTime applied_time;
  std::int64_t config_version = 0;
  Term config_term = 0;
  std::int64_t uptime_seconds = 0;

  Document encode() const;
  static Standing decode(DocumentView reply);
};

struct Probe {
  std::string host;
  std::optional<Standing> standing;
  std::string failure;  // Why there is no standing.
  Millis round_trip = 0;
};

// Asks all the hosts at once. For a fiber.
std::vector<Probe> probe_hosts(const std::vector<std::string>& hosts, net::Duration timeout);

}  // namespace ostraca::replication
