#include "shard/replication/set_config.h"

#include <algorithm>

#include "proto/error.h"
#include "proto/fields.h"
#include "server/net/socket.h"

namespace ostraca::replication {
namespace {

constexpr std::size_t kMaxMembers = 50;
constexpr std::size_t kMaxVoters = 7;
constexpr double kMaxPriority = 1000;
constexpr std::int64_t kMaxInt = std::numeric_limits<std::int32_t>::max();
constexpr Millis kMinElectionTimeout = 100;
constexpr ErrorCode kInvalid = ErrorCode::kInvalidReplicaSetConfig;

std::int64_t bounded(const Fields& fields, std::string_view name, std::int64_t fallback,
                     std::int64_t least, std::int64_t most = kMaxInt) {
  const std::int64_t value = fields.optional_integer(name).value_or(fallback);
  if (value < least || value > most) {
    fail(kInvalid, "{} must be between {} and {}, not {}", name, least, most, value);
  }
  return value;
}

double parse_priority(const Fields& fields) {
  const Value priority = fields["priority"];
  if (priority.is_nullish()) return 1;
  if (!priority.is_number()) fields.fail_type("priority", priority, "number");
  const double value = priority.to_double();
  if (priority.is_nan() || value < 0 || value > kMaxPriority) {
    fail(kInvalid, "priority must be between 0 and {}", kMaxPriority);
  }
  return value;
}

MemberConfig parse_member(DocumentView document) {
  const Fields fields(document, "MemberConfig");
  fields.allow_only({"_id", "host", "arbiterOnly", "buildIndexes", "hidden", "priority", "tags",
                     "secondaryDelaySecs", "votes", "horizons"});
  if (fields.flag("arbiterOnly")) unsupported("an arbiter (arbiterOnly)");
  if (bounded(fields, "secondaryDelaySecs", 0, 0) != 0) {
    unsupported("a delayed member (secondaryDelaySecs)");
  }
  if (!fields.flag("buildIndexes", true)) unsupported("buildIndexes: false");
  if (fields.has("horizons")) unsupported("horizons");
  fields.required("_id");

  MemberConfig member{.id = static_cast<std::int32_t>(bounded(fields, "_id", 0, 0)),
                      .host = net::Address::parse(fields.string("host")).to_string(),
                      .priority = parse_priority(fields),
                      .votes = bounded(fields, "votes", 1, 0, 1) == 1,
                      .hidden = fields.flag("hidden"),
                      .tags = Document(fields.document_or_empty("tags"))};
  for (const Element& tag : member.tags) {
    if (!tag.value.is_string()) fail(kInvalid, "tags.{} must be a string", tag.name);
  }
  if (member.priority > 0 && member.hidden) fail(kInvalid, "priority must be 0 when hidden=true");
  if (member.priority > 0 && !member.votes) {
    fail(kInvalid, "priority must be 0 when non-voting (votes:0)");
  }
  return member;
}

void parse_settings(DocumentView document, SetConfig& config) {
  const Fields fields(document, "settings");
  fields.allow_only({"chainingAllowed", "heartbeatIntervalMillis", "heartbeatTimeoutSecs",
                     "electionTimeoutMillis", "catchUpTimeoutMillis", "catchUpTakeoverDelayMillis",
                     "getLastErrorModes", "getLastErrorDefaults", "replicaSetId"});
  const auto read = [&fields](std::string_view name, std::int64_t& setting, std::int64_t least) {
    setting = bounded(fields, name, setting, least);
  };
  read("heartbeatIntervalMillis", config.heartbeat_interval, 1);
  read("heartbeatTimeoutSecs", config.heartbeat_timeout_seconds, 1);
  read("electionTimeoutMillis", config.election_timeout, kMinElectionTimeout);
  read("catchUpTimeoutMillis", config.catch_up_timeout, -1);
  read("catchUpTakeoverDelayMillis", config.catch_up_takeover_delay, -1);
  config.chaining_allowed = fields.flag("chainingAllowed", true);
  config.write_modes = Document(fields.document_or_empty("getLastErrorModes"));
  if (fields.has("replicaSetId")) {
    config.id = fields.required("replicaSetId", Type::kObjectId).as_object_id();
  }
  for (const auto& [name, value] : fields.document_or_empty("getLastErrorDefaults")) {
    const auto number = value.to_exact_long();
    if ((name == "w" && number == 1) || (name == "wtimeout" && number == 0)) continue;
    unsupported("a custom settings.getLastErrorDefaults");
  }
}

void check_members(const SetConfig& config) {
  const std::vector<MemberConfig>& members = config.members;
  if (members.empty() || members.size() > kMaxMembers) {
    fail(kInvalid, "a replica set needs 1 to {} members, not {}", kMaxMembers, members.size());
  }
  for (const MemberConfig& member : members) {
    if (std::ranges::count(members, member.id, &MemberConfig::id) > 1) {
      fail(kInvalid, "two members have the _id {}", member.id);
    }
    if (config.find(member.host) != &member) {
      fail(kInvalid, "two members have the host {}", member.host);
    }
  }
  if (config.voter_count() > kMaxVoters) {
    fail(kInvalid, "a replica set may have {} voting members at most", kMaxVoters);
  }
  if (std::ranges::max(members, {}, &MemberConfig::priority).priority == 0) {
    fail(kInvalid, "a replica set needs a member with priority > 0");
  }
}

void check_write_modes(const SetConfig& config) {
  for (const auto& [name, mode] : config.write_modes) {
    if (!mode.is_document()) fail(kInvalid, "getLastErrorModes.{} must be a document", name);
    for (const auto& [tag, count] : mode.as_document()) {
      if (!count.is_number() || count.to_long() < 1) {
        fail(kInvalid, "getLastErrorModes.{}.{} must be a positive number", name, tag);
      }
      const auto is_tagged = [tag](const MemberConfig& member) { return member.tags.has(tag); };
      if (std::ranges::none_of(config.members, is_tagged)) {
        fail(kInvalid, "getLastErrorModes.{} names the tag {}, which no member has", name, tag);
      }
    }
  }
}

SetConfig parse_config(DocumentView document) {
  const Fields fields(document, "ReplSetConfig");
  fields.allow_only({"_id", "version", "term", "members", "configsvr", "protocolVersion",
                     "writeConcernMajorityJournalDefault", "settings"});
  SetConfig config{.name = std::string(fields.string("_id")),
                   .version = bounded(fields, "version", 1, 1),
                   .configsvr = fields.flag("configsvr"),
                   .journal_majority = fields.flag("writeConcernMajorityJournalDefault", true)};
  bounded(fields, "protocolVersion", 1, 1, 1);
  for (const DocumentView member : fields.documents("members")) {
    config.members.push_back(parse_member(member));
  }
  parse_settings(fields.document_or_empty("settings"), config);
  check_members(config);
  check_write_modes(config);
  return config;
}

}  // namespace

SetConfig SetConfig::parse(DocumentView document) {
  try {
    return parse_config(document);
  } catch (const Error& error) {
    if (error.code() == ErrorCode::kCommandNotSupported) throw;
    throw Error(kInvalid, error.what());
  }
}

Document SetConfig::to_document(Term term) const {
  Builder out;
  out.add("_id", name).add("version", Value::narrowest(version));
  out.add("term", Value::narrowest(static_cast<std::int64_t>(term)));
  out.open_array("members");
  for (const MemberConfig& member : members) {
    out.push(Document{{"_id", member.id},
                      {"host", member.host},
                      {"arbiterOnly", false},
                      {"buildIndexes", true},
                      {"hidden", member.hidden},
                      {"priority", member.priority},
                      {"tags", member.tags},
                      {"secondaryDelaySecs", std::int64_t{0}},
                      {"votes", member.votes ? 1 : 0}});
  }
  out.close();
  if (configsvr) out.add("configsvr", true);
  out.add("protocolVersion", std::int64_t{1});
  out.add("writeConcernMajorityJournalDefault", journal_majority);
  out.add("settings",
          Document{{"chainingAllowed", chaining_allowed},
                   {"heartbeatIntervalMillis", Value::narrowest(heartbeat_interval)},
                   {"heartbeatTimeoutSecs", Value::narrowest(heartbeat_timeout_seconds)},
                   {"electionTimeoutMillis", Value::narrowest(election_timeout)},
                   {"catchUpTimeoutMillis", Value::narrowest(catch_up_timeout)},
                   {"catchUpTakeoverDelayMillis", Value::narrowest(catch_up_takeover_delay)},
                   {"getLastErrorModes", write_modes},
                   {"getLastErrorDefaults", Document{{"w", 1}, {"wtimeout", 0}}},
                   {"replicaSetId", id}});
  return out.finish();
}

const MemberConfig* SetConfig::find(std::string_view host) const {
  const auto found = std::ranges::find(members, host, &MemberConfig::host);
  return found == members.end() ? nullptr : &*found;
}

std::size_t SetConfig::voter_count() const {
  return static_cast<std::size_t>(std::ranges::count(members, true, &MemberConfig::votes));
}

bool SetConfig::satisfies(Value w, FunctionRef<bool(const MemberConfig&)> has_write) const {
  if (w.is_number()) return std::ranges::count_if(members, has_write) >= w.to_long();
  const Value mode = w.is_string() ? write_modes[w.as_string()] : w;
  if (!mode.is_document()) {
    fail(ErrorCode::kUnknownReplWriteConcern,
         "No write concern mode named '{}' found in replica set configuration",
         w.is_string() ? w.as_string() : type_name(w.type()));
  }
  for (const auto& [tag, count] : mode.as_document()) {
    std::vector<std::string_view> values;
    for (const MemberConfig& member : members) {
      const Value value = member.tags[tag];
      if (value.is_missing() || std::ranges::count(values, value.as_string()) > 0) continue;
      if (has_write(member)) values.push_back(value.as_string());
    }
    if (!count.is_number() || std::ssize(values) < count.to_long()) return false;
  }
  return true;
}

}  // namespace ostraca::replication
