#include "server/query/pipeline/monitoring_stages.h"

#include <algorithm>

#include "proto/error.h"
#include "server/query/pipeline/stage.h"

namespace ostraca::query {
namespace {

constexpr ErrorCode kTakesNoOptions{31170};
constexpr int kCollStatsNeedsObject = 5447000;
constexpr int kNeedsObject = static_cast<int>(ErrorCode::kTypeMismatch);

bool require_empty(const Fields& options) {
  if (!options.all().empty()) fail(kTakesNoOptions, "This part of $collStats takes no options");
  return true;
}

struct StatsPart {
  std::string_view name;
  void (*read)(CollStatsSpec& spec, const Fields& options);
};

constexpr StatsPart kStatsParts[] = {
    {"latencyStats",
     [](CollStatsSpec& spec, const Fields& options) {
       spec.latency = true;
       spec.histograms = options.allow_only({"histograms"}).strict_bool("histograms");
     }},
    {"storageStats",
     [](CollStatsSpec& spec, const Fields& options) { spec.storage_scale = parse_scale(options); }},
    {"count",
     [](CollStatsSpec& spec, const Fields& options) { spec.count = require_empty(options); }},
    {"queryExecStats",
     [](CollStatsSpec& spec, const Fields& options) { spec.scans = require_empty(options); }},
};

void add_unstable_source(const StageSpec& spec, Origin origin) {
  spec.environment.note_unstable(spec.name);
  spec.out.push_back(make_node_source_stage(spec, origin));
}

}  // namespace

CollStatsSpec CollStatsSpec::parse(DocumentView spec) {
  const Fields fields(spec, "$collStats");
  CollStatsSpec parsed;
  for (const auto& [name, value] : spec) {
    const auto* part = std::ranges::find(kStatsParts, name, &StatsPart::name);
    if (part == std::end(kStatsParts)) fields.fail_unknown(name);
    if (value.is_nullish()) continue;
    if (!value.is_document()) fields.fail_type(name, value, "object");
    part->read(parsed, Fields(value.as_document(), name));
  }
  return parsed;
}

CurrentOpSpec CurrentOpSpec::parse(DocumentView spec) {
  const Fields fields(spec, "$currentOp");
  fields.allow_only({"allUsers", "idleConnections", "idleCursors", "idleSessions", "localOps",
                     "targetAllNodes", "truncateOps"});
  return {.all_users = fields.strict_bool("allUsers"),
          .idle_connections = fields.strict_bool("idleConnections"),
          .idle_cursors = fields.strict_bool("idleCursors"),
          .idle_sessions = fields.strict_bool("idleSessions", true),
          .local = fields.strict_bool("localOps"),
          .all_nodes = fields.strict_bool("targetAllNodes"),
          .truncate = fields.strict_bool("truncateOps")};
}

SessionsSpec SessionsSpec::parse(DocumentView spec) {
  const Fields fields(spec, "$listSessions");
  fields.allow_only({"allUsers", "users"});
  const bool all_users = fields.optional("allUsers", Type::kBool).truthy();
  std::vector<DocumentView> users = listed_users(fields, "users");
  if (all_users && !users.empty()) {
    fail(ErrorCode::kUnsupportedFormat, "allUsers and users do not go together");
  }
  return {all_users, std::move(users)};
}

std::int64_t parse_scale(const Fields& options) {
  const std::int64_t scale = options.optional_integer("scale").value_or(1);
  if (scale < 1) fail(ErrorCode::kBadValue, "scale must be at least 1, not {}", scale);
  return std::min<std::int64_t>(scale, INT32_MAX);
}

std::vector<DocumentView> listed_users(const Fields& fields, std::string_view name) {
  std::vector<DocumentView> users;
  for (const auto& [position, entry] : fields.array_or_empty(name)) {
    if (entry.is_nullish()) continue;
    if (!entry.is_document()) fields.fail_type(name, entry, "object");
    const Fields user(entry.as_document(), name);
    user.allow_only({"user", "db"});
    user.string("user");
    user.string("db");
    users.push_back(user.all());
  }
  return users;
}

void parse_coll_stats(const StageSpec& spec) {
  const CollStatsSpec parsed = CollStatsSpec::parse(spec.document(kCollStatsNeedsObject));
  if (parsed.latency || parsed.storage_scale || parsed.scans) {
    spec.environment.note_unstable("$collStats with more than count");
  }
  spec.out.push_back(make_node_source_stage(spec, Origin::kEachShard));
}

void parse_current_op(const StageSpec& spec) {
  const bool local = CurrentOpSpec::parse(spec.document(kNeedsObject)).local;
  add_unstable_source(spec, local ? Origin::kMerger : Origin::kEachShard);
}

void parse_list_local_sessions(const StageSpec& spec) {
  SessionsSpec::parse(spec.document(kNeedsObject));
  add_unstable_source(spec, Origin::kMerger);
}

void parse_list_sessions(const StageSpec& spec) {
  spec.environment.note_unstable(spec.name);
  if (spec.environment.ns.full() != "config.system.sessions") {
    fail(ErrorCode::kInvalidNamespace, "{} must be run on config.system.sessions", spec.name);
  }
  parse_list_local_sessions(spec);
}

}  // namespace ostraca::query
