#include <algorithm>

#include "proto/limits.h"
#include "server/auth/caller.h"
#include "server/auth/clearance.h"
#include "server/auth/rules.h"
#include "server/commands/arguments_check.h"
#include "server/commands/cursor_reply.h"
#include "server/commands/families.h"
#include "server/commands/output.h"
#include "server/commands/raw_buckets.h"
#include "server/commands/tail.h"
#include "server/commands/view_reading.h"
#include "server/monitoring/plan_summary.h"
#include "server/server.h"

namespace ostraca {
namespace {

constexpr ErrorCode kDistinctTooLarge{17217};

constexpr std::pair<std::string_view, query::Verbosity> kVerbosities[] = {
    {"queryPlanner", query::Verbosity::kQueryPlanner},
    {"executionStats", query::Verbosity::kExecutionStats},
    {"allPlansExecution", query::Verbosity::kAllPlansExecution},
};

std::unique_ptr<Query> open_query(Context& context, const Arguments& args) {
  std::unique_ptr<Query> query = Query::parse(context, args);
  open_query_or_buckets(context, *query);
  return query;
}

Value snapshot_time(const Context& context) {
  return context.read_concern.at ? Value(*context.read_concern.at) : Value();
}

Document run_find(Server&, Context& context, const Arguments& args) {
  const FirstBatch batch{.size = args.optional_count("batchSize"),
                         .is_last = args.flag("singleBatch"),
                         .never_times_out = args.flag("noCursorTimeout")};
  return reply_with_cursor(context, open_query(context, args), batch);
}

Document run_explain(Server& server, Context& context, const Arguments& args) {
  const std::string_view name = args.string_or("verbosity", "allPlansExecution");
  const auto* verbosity =
      std::ranges::find(kVerbosities, name, [](const auto& row) { return row.first; });
  if (verbosity == std::end(kVerbosities)) {
    fail(ErrorCode::kBadValue, "'{}' is not a verbosity of explain", name);
  }
  const DocumentView explained = args.document("explain");
  Context unused(server, context.connection);
  check_arguments(require_command(server.commands(), explained.front().name), explained, {},
                  unused);
  const auto query = Query::parse(context, Arguments(explained, args.database()));
  if (query->pipeline->change_stream() != nullptr) unsupported("explain of a change stream");
  query->tailable = false;  // Or running it would never end.
  if (context.route) return server.node().data().explain(context, args, *query, verbosity->second);
  Document reply;
  const std::optional<ResolvedView> view = find_view(
      [&] { reply = server.node().data().explain(context, args, *query, verbosity->second); });
  if (!view) {
    check_output(context, *query);  // Now that it has the collection's collation.
    return reply;
  }
  const Document command{{"explain", command_for_view(context, *query, *view)},
                         {"verbosity", name},
                         {"$db", args.database()}};
  return run_explain(server, context, Arguments(command, args.database()));
}

// aggregate's own explain field means the explain command around the rest.
Document explain_aggregate(Server& server, Context& context, const Arguments& args) {
  if (args.has("writeConcern")) fail(ErrorCode::kFailedToParse, "explain takes no writeConcern");
  FirstBatch::of_cursor_field(args);
  Builder command;
  command.open_document("explain");
  for (const std::string_view field : {"aggregate", "pipeline", "hint", "let", "collation"}) {
    command.add(field, args[field]);
  }
  command.add("cursor", Document{}).close().add("verbosity", "queryPlanner");
  command.add("$db", args.database());
  return run_explain(server, context, Arguments(command.finish_view(), args.database()));
}

// These stages report on the process, which has no committed or past state.
void check_read_concern(const Context& context, DocumentView stages) {
  if (context.read_concern.level == ReadConcern::Level::kLocal || stages.empty()) return;
  const std::string_view first = stages.front().value.as_document().front().name;
  if (first != "$currentOp" && first != "$listLocalSessions" && first != "$listClusterCatalog")
    return;
  fail(ErrorCode::kInvalidOptions, "{} takes only the read concern level local", first);
}

Document run_aggregate(Server& server, Context& context, const Arguments& args) {
  if (args.flag("explain")) return explain_aggregate(server, context, args);
  if (!args.has("cursor")) {
    fail(ErrorCode::kFailedToParse, "The 'cursor' option is required, except with explain");
  }
  const FirstBatch batch = FirstBatch::of_cursor_field(args);
  std::unique_ptr<Query> query = Query::parse(context, args);
  check_read_concern(context, args.array("pipeline"));
  if (query->pipeline->output() != nullptr && !context.route) {
    write_output(context, args, *query);
    return reply_with_cursor(context, std::move(query), {});
  }
  const bool is_stream = query->pipeline->change_stream() != nullptr;
  if (is_stream) check_change_stream(context, args);
  try {
    open_query_or_buckets(context, *query);
    return reply_with_cursor(context, std::move(query), batch);
  } catch (const Error& error) {
    if (is_stream) label_stream_error(context, error);
    throw;
  }
}

Document run_count(Server&, Context& context, const Arguments& args) {
  std::unique_ptr<Query> query = open_query(context, args);
  if (context.route) return reply_with_cursor(context, std::move(query), {});
  std::int64_t count = 0;
  query::for_each_row(*query->source,
                      [&](const query::Row& row) { count = row.document["n"].to_long(); });
  context.effort.rows_returned = 1;
  note_reading(context, *query->source);
  return {{"n", Value::narrowest(count)}};
}

Document run_distinct(Server&, Context& context, const Arguments& args) {
  std::unique_ptr<Query> query = open_query(context, args);
  if (context.route) return reply_with_cursor(context, std::move(query), {.size = INT64_MAX});
  Builder out;
  out.open_array("values");
  query::for_each_row(*query->source, [&](const query::Row& row) {
    out.push(row.document["value"]);
    ++context.effort.rows_returned;
    if (out.byte_size() > kMaxDocumentBytes) fail(kDistinctTooLarge, "distinct too big, 16mb cap");
  });
  note_reading(context, *query->source);
  return out.close().add("atClusterTime", snapshot_time(context)).finish();
}

Document run_get_more(Server&, Context& context, const Arguments& args) {
  return reply_with_next_batch(context, args);
}

void require_right_to_kill(const Context& context, CursorId id) {
  const auth::Clearance clearance(context);
  if (clearance.may(Action::kKillAnyCursor, auth::Resource::cluster())) return;
  context.server.cursors().inspect(id, [&](const OpenCursor& cursor) {
    if (cursor.owner == auth::Caller(context.caller).uid()) return;
    const Namespace& name = cursor.query->collection();
    clearance.require(Action::kKillAnyCursor, auth::Resource::of_full_name(name.full()));
  });
}

Document run_kill_cursors(Server& server, Context& context, const Arguments& args) {
  if (!args.subject().is_string()) args.collection();
  std::vector<Value> ids;
  for (const auto& [position, id] : args.array("cursors")) {
    if (id.is_nullish()) continue;
    if (id.type() != Type::kLong) args.fail_type("cursors", id, "long");
    require_right_to_kill(context, CursorId{id.as_long()});
    ids.push_back(id);
  }
  Builder killed;
  Builder not_found;
  for (const Value id : ids) {
    (server.cursors().kill(CursorId{id.as_long()}) ? killed : not_found).push(id);
  }
  return {{"cursorsKilled", killed.finish_array()},
          {"cursorsNotFound", not_found.finish_array()},
          {"cursorsAlive", Array{}},
          {"cursorsUnknown", Array{}}};
}

Document run_hurry(Server& server, Context&, const Arguments& args) {
  const ClusterTime time = args.time("time");
  server.clock().observe(time);
  server.cursors().inspect(CursorId{args.integer(args.name())}, [time](const OpenCursor& cursor) {
    if (cursor.query->feed != nullptr) cursor.query->feed->hurry(time);
  });
  return {};
}

// oplogReplay and readOnce change no result.
constexpr Field kFindFields[] = {
    {"filter", FieldType::kStrictDocument},
    {"limit", FieldType::kNumber},
    {"singleBatch", FieldType::kStrictBool},
    {"sort", FieldType::kStrictDocument},
    {"projection", FieldType::kStrictDocument},
    {"skip", FieldType::kNumber},
    {"batchSize", FieldType::kNumber},
    {"hint", FieldType::kHint},
    {"let", FieldType::kDocument},
    {"collation", FieldType::kStrictDocument},
    {"noCursorTimeout", FieldType::kStrictBool, false, Api::kUnstable},
    {"allowDiskUse", FieldType::kStrictBool},
    {"allowPartialResults", FieldType::kStrictBool},
    {"tailable", FieldType::kStrictBool, false, Api::kUnstable},
    {"awaitData", FieldType::kStrictBool, false, Api::kUnstable},
    {"oplogReplay", FieldType::kStrictBool, false, Api::kUnstable},
    {"readOnce", FieldType::kStrictBool, false, Api::kUnstable},
    {"returnKey", FieldType::kStrictBool, false, Api::kUnstable},
    {"showRecordId", FieldType::kStrictBool, false, Api::kUnstable},
    {"min", FieldType::kStrictDocument, false, Api::kUnstable},
    {"max", FieldType::kStrictDocument, false, Api::kUnstable},
};
constexpr Field kAggregateFields[] = {
    {"pipeline", FieldType::kStrictArray, true},
    {"cursor", FieldType::kStrictDocument},
    {"explain", FieldType::kStrictBool, false, Api::kUnstable},
    {"hint", FieldType::kHint},
    {"let", FieldType::kDocument},
    {"collation", FieldType::kDocument},
    {"allowDiskUse", FieldType::kStrictBool},
    {"bypassDocumentValidation", FieldType::kFlag},
};
// Old shells send `fields`, which cannot change a count.
constexpr Field kCountFields[] = {
    {"fields"},
    {"query", FieldType::kDocument},
    {"limit"},
    {"skip", FieldType::kNumber},
    {"hint", FieldType::kHint},
    {"collation", FieldType::kDocument},
};
constexpr Field kDistinctFields[] = {
    {"key", FieldType::kString, true},
    {"query", FieldType::kDocument},
    {"hint", FieldType::kHint},
    {"collation", FieldType::kDocument},
};
constexpr Field kExplainFields[] = {{"verbosity", FieldType::kString}};
constexpr Field kGetMoreFields[] = {{"collection", FieldType::kString, true},
                                    {"batchSize", FieldType::kNumber},
                                    {"maxTimeMS", FieldType::kNumber},
                                    {"term"}};
constexpr Field kHurryFields[] = {{"time", FieldType::kAny, true}};
constexpr Field kKillCursorsFields[] = {{"cursors", FieldType::kArray, true}};

constexpr Privilege kFind{Action::kFind, Scope::kCollection};
constexpr Privilege kOwnCursor{Action::kFind, Scope::kCollection, auth::rules::any_user};

constexpr Command<Server> kCommands[] = {
    {"find", "Finds documents.", kFind, Access::kRead, kFindFields, run_find, Api::kVersion1},
    {"aggregate",
     "Runs a pipeline.",
     {Action::kFind, Scope::kCollection, auth::rules::aggregate},
     Access::kRead,
     kAggregateFields,
     run_aggregate,
     Api::kVersion1},
    {"count", "Counts documents.", kFind, Access::kRead, kCountFields, run_count, Api::kVersion1},
    {"distinct", "Lists the different values of a field.", kFind, Access::kRead, kDistinctFields,
     run_distinct},
    {"explain",
     "Shows how a command would run.",
     {Action::kFind, Scope::kCollection, auth::rules::explain},
     Access::kRead,
     kExplainFields,
     run_explain,
     Api::kVersion1},
    // A cursor reads its own snapshot, whatever the member's role has become.
    {"getMore", "Gives a cursor's next batch.", kOwnCursor, Access::kNone, kGetMoreFields,
     run_get_more, Api::kVersion1},
    {"killCursors", "Closes cursors.", kOwnCursor, Access::kNone, kKillCursorsFields,
     run_kill_cursors, Api::kVersion1},
    {kHurryCommand,
     "Has a change stream report once it has passed a time.",
     {Action::kInternal, Scope::kCluster},
     Access::kNone,
     kHurryFields,
     run_hurry},
};

}  // namespace

void add_read_commands(Server& server) { server.commands().add(kCommands, server); }

}  // namespace ostraca
