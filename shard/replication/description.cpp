#include "shard/replication/description.h"

#include <algorithm>
#include <array>

#include "server/clock.h"

namespace ostraca::replication {
namespace {

struct StateCode {
  std::int32_t number;
  std::string_view name;
};

// In the order of MemberState.
constexpr std::array<StateCode, 5> kStates = {
    {{0, "STARTUP"}, {1, "PRIMARY"}, {2, "SECONDARY"}, {3, "RECOVERING"}, {10, "REMOVED"}}};
constexpr StateCode kDown = {8, "(not reachable/healthy)"};

StateCode code_of(MemberState state) { return kStates[static_cast<std::size_t>(state)]; }

// Drivers compare these bytewise to tell the newer of two primaries.
ObjectId election_id(Term term) {
  ObjectId id;
  store(id.bytes.data(), big_endian(std::uint32_t{0x7FFF'FFFF}));
  store(id.bytes.data() + sizeof(std::uint32_t), big_endian(term));
  return id;
}

Document op_time(ClusterTime time, Term term) {
  return {{"ts", time}, {"t", static_cast<std::int64_t>(term)}};
}

void add_hosts(const SetConfig& config, std::string_view name, bool electable, Builder& out) {
  const auto is_listed = [electable](const MemberConfig& member) {
    return !member.hidden && (member.priority > 0) == electable;
  };
  if (std::ranges::none_of(config.members, is_listed)) return;
  out.open_array(name);
  for (const MemberConfig& member : config.members) {
    if (is_listed(member)) out.push(member.host);
  }
  out.close();
}

void add_sync_source(const Description& set, const Standing& standing, Builder& out) {
  const bool has_source = set.primary != standing.server && standing.state != MemberState::kPrimary;
  const MemberConfig* source = has_source ? set.membership->member(set.primary) : nullptr;
  out.add("syncSourceHost", source != nullptr ? std::string_view(source->host) : "");
  out.add("syncSourceId", source != nullptr ? source->id : -1);
}

void add_member(const Description& set, const MemberConfig& member, const Probe& probe,
                Builder& out) {
  const Standing standing = probe.standing.value_or(Standing{.state = MemberState::kPrimary});
  const StateCode state = probe.standing ? code_of(standing.state) : kDown;
  const Document time = op_time(standing.applied_time, standing.last_term);
  const Date date = ClusterClock::to_date(standing.applied_time);
  const bool is_self = set.membership->member(set.self) == &member;

  out.push_document().add("_id", member.id).add("name", member.host);
  out.add("health", probe.standing ? 1.0 : 0.0);
  out.add("state", state.number).add("stateStr", state.name);
  out.add("uptime", Value::narrowest(standing.uptime_seconds));
  out.add("optime", time).add("optimeDurable", time).add("optimeWritten", time);
  for (const char* name : {"optimeDate", "optimeDurableDate", "optimeWrittenDate",
                           "lastAppliedWallTime", "lastDurableWallTime", "lastWrittenWallTime"}) {
    out.add(name, date);
  }
  if (!is_self) {
    out.add("lastHeartbeat", Date::now());
    out.add("lastHeartbeatRecv", probe.standing ? Date::now() : Date{});
    out.add("pingMs", probe.round_trip);
  }
  out.add("lastHeartbeatMessage", probe.failure);
  add_sync_source(set, standing, out);
  out.add("infoMessage", "");
  const bool has_config = standing.config_version > 0;
  out.add("configVersion", Value::narrowest(has_config ? standing.config_version : -1));
  const auto config_term = static_cast<std::int64_t>(standing.config_term);
  out.add("configTerm", Value::narrowest(has_config ? config_term : -1));
  if (is_self) out.add("self", true);
  out.close();
}

// Only committed entries are ever applied, so all of MongoDB's positions are one here.
void add_op_times(const Standing& own, Builder& out) {
  const Document time = op_time(own.applied_time, own.last_term);
  out.open_document("optimes");
  for (const char* name : {"lastCommittedOpTime", "readConcernMajorityOpTime", "appliedOpTime",
                           "durableOpTime", "writtenOpTime"}) {
    out.add(name, time);
  }
  for (const char* name : {"lastCommittedWallTime", "lastAppliedWallTime", "lastDurableWallTime",
                           "lastWrittenWallTime"}) {
    out.add(name, ClusterClock::to_date(own.applied_time));
  }
  out.close();
}

}  // namespace

std::string_view state_name(MemberState state) { return code_of(state).name; }

std::string Description::primary_host() const {
  const Server* server = membership ? membership->find(primary) : nullptr;
  return server != nullptr ? server->host : std::string();
}

std::string Description::connection_string() const {
  if (!membership) return {};
  std::string text = membership->config.name;
  char separator = '/';
  for (const MemberConfig& member : membership->config.members) {
    if (member.hidden) continue;
    text += std::exchange(separator, ',');
    text += member.host;
  }
  return text;
}

void Description::add_to_hello(ClusterTime applied_time, Builder& out) const {
  const MemberConfig* me = membership ? membership->member(self) : nullptr;
  if (me == nullptr || state == MemberState::kRemoved) {
    out.add("secondary", false).add("info", "Does not have a valid replica set config");
    out.add("isreplicaset", true);
    return;
  }
  const SetConfig& config = membership->config;
  add_hosts(config, "hosts", true, out);
  add_hosts(config, "passives", false, out);
  out.add("setName", config.name).add("setVersion", Value::narrowest(config.version));
  out.add("secondary", state == MemberState::kSecondary);
  if (const std::string host = primary_host(); !host.empty()) out.add("primary", host);
  if (me->priority == 0) out.add("passive", true);
  if (me->hidden) out.add("hidden", true);
  if (!me->tags.empty()) out.add("tags", me->tags);
  out.add("me", me->host);
  if (state == MemberState::kPrimary) out.add("electionId", election_id(term));
  const Document time = op_time(applied_time, term);
  const Date date = ClusterClock::to_date(applied_time);
  out.add("lastWrite", Document{{"opTime", time},
                                {"lastWriteDate", date},
                                {"majorityOpTime", time},
                                {"majorityWriteDate", date}});
}

Document Description::status(std::span<const Probe> probes) const {
  const SetConfig& config = membership->config;
  const auto own_position = static_cast<std::size_t>(membership->member(self) - &config.members[0]);
  const Standing& own = *probes[own_position].standing;
  const auto voters = static_cast<std::int32_t>(membership->voter_count());

  Builder out;
  out.add("set", config.name).add("date", Date::now());
  out.add("myState", code_of(own.state).number).add("term", static_cast<std::int64_t>(term));
  add_sync_source(*this, own, out);
  if (config.configsvr) out.add("configsvr", true);
  out.add("heartbeatIntervalMillis", config.heartbeat_interval);
  out.add("majorityVoteCount", voters / 2 + 1).add("writeMajorityCount", voters / 2 + 1);
  out.add("votingMembersCount", voters).add("writableVotingMembersCount", voters);
  add_op_times(own, out);
  out.open_array("members");
  for (std::size_t i = 0; i < probes.size(); ++i) {
    add_member(*this, config.members[i], probes[i], out);
  }
  out.close();
  return out.finish();
}

}  // namespace ostraca::replication
