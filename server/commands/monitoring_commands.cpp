#include "proto/digest.h"
#include "proto/hex.h"
#include "proto/limits.h"
#include "server/auth/rules.h"
#include "server/commands/arguments_check.h"
#include "server/commands/families.h"
#include "server/commands/query.h"
#include "server/monitoring/monitoring.h"
#include "server/monitoring/node_report.h"
#include "server/monitoring/server_status.h"
#include "server/net/peer.h"
#include "server/server.h"

namespace ostraca {
namespace {

constexpr ErrorCode kChunksOutOfOrder{10040};

// Runs a find or an aggregate on the database of the command that is being served.
void for_each_result(Context& context, const Arguments& served, DocumentView command,
                     FunctionRef<void(DocumentView)> visit) {
  const std::unique_ptr<Query> query = Query::parse(context, Arguments(command, served.database()));
  context.server.node().data().open(context, *query);
  query::for_each_row(*query->source, [&](const query::Row& row) { visit(row.document); });
}

Document run_current_op(Server&, Context& context, const Arguments& args) {
  Builder filter;
  for (const auto& [name, value] : own_fields(args)) {
    if (name != "$all" && name != "$ownOps") filter.add(name, value);
  }
  const Document options{{"allUsers", !args["$ownOps"].truthy()},
                         {"idleConnections", args["$all"].truthy()},
                         {"truncateOps", true}};
  const Array pipeline{Document{{"$currentOp", options}},
                       Document{{"$match", filter.finish_view()}}};
  Builder out;
  out.open_array("inprog");
  for_each_result(context, args, Document{{"aggregate", 1}, {"pipeline", pipeline}},
                  [&out](DocumentView row) { out.push(row); });
  if (out.byte_size() > kMaxDocumentBytes) {
    fail(ErrorCode::kBSONObjectTooLarge, "There are too many operations; use $currentOp");
  }
  return out.close().finish();
}

Document run_top(Server& server, Context&, const Arguments&) {
  Builder out;
  out.open_document("totals").add("note", "all times in microseconds");
  for (const auto& [name, usage] : server.monitoring().usage.by_collection()) {
    out.add(name, usage.as_top());
    net::cooperate();
  }
  if (out.byte_size() > kMaxDocumentBytes) {
    fail(ErrorCode::kBSONObjectTooLarge, "There are too many collections; use $collStats");
  }
  return out.close().finish();
}

Document run_report_node(Server& server, Context&, const Arguments& args) {
  return report_node(server, ReportNode::decode(args.all())).encode();
}

Document run_profile(Server& server, Context& context, const Arguments& args) {
  Profiler& profiler = server.monitoring().profiler;
  if (profiler.configure_cluster) return profiler.configure_cluster(context, args);
  return profiler.configure(context, args);
}

Document run_file_md5(Server&, Context& context, const Arguments& args) {
  const Document find{{"find", fmt::format("{}.chunks", args.string_or("root", "fs"))},
                      {"filter", Document{{"files_id", Document{{"$eq", args.subject()}}}}},
                      {"sort", Document{{"files_id", 1}, {"n", 1}}},
                      {"$db", args.database()}};
  Digest digest(Digest::Kind::kMd5);
  int chunks = 0;
  for_each_result(context, args, find, [&](DocumentView row) {
    const Fields chunk(row, "chunk");
    if (chunk.integer("n") != chunks) fail(kChunksOutOfOrder, "The file lacks chunk {}", chunks);
    digest.add(chunk.required("data", Type::kBinary).bytes());
    ++chunks;
  });
  return {{"numChunks", chunks}, {"md5", to_hex(digest.finish())}};
}

// What closes a cursor or ends a transaction is sent while a killed command unwinds, and must run.
Document run_cancel(Server& server, Context& context, const Arguments& args) {
  const std::int64_t request_id = args.integer(args.name());
  server.monitoring().operations.kill_if([&](const Operation& operation) {
    const bool is_work =
        operation.row.access != Access::kNone || operation.row.traffic == Traffic::kGetMore;
    return &operation.context.connection == &context.connection &&
           operation.request_id == request_id && is_work &&
           !(operation.transaction && operation.transaction->ends);
  });
  return {};
}

constexpr Field kProfileFields[] = {
    {"slowms", FieldType::kNumber}, {"sampleRate", FieldType::kNumber}, {"filter"}};
constexpr Field kFileMd5Fields[] = {{"root", FieldType::kString}};

constexpr Command<Server> kCommands[] = {
    {"serverStatus",
     "Gives this process's counters.",
     {Action::kServerStatus, Scope::kProcess},
     Access::kNone,
     kAnyFields,
     run_server_status},
    {"currentOp",
     "Lists the running operations.",
     {Action::kInprog, Scope::kCluster, auth::rules::current_op},
     Access::kNone,
     kAnyFields,
     run_current_op},
    {"profile",
     "Says which commands are logged and profiled.",
     {Action::kEnableProfiler, Scope::kDatabase, auth::rules::profile},
     Access::kNone,
     kProfileFields,
     run_profile},
    {"filemd5",
     "Gives the checksum of a GridFS file.",
     {Action::kCollStats, Scope::kDatabase, auth::rules::file_md5},
     Access::kRead,
     kFileMd5Fields,
     run_file_md5},
    {.name = ReportNode::kName,
     .help = "Tells a router's dashboard how this process is.",
     .privilege = {Action::kInternal, Scope::kCluster},
     .run = run_report_node},
    {.name = net::kCancelCommand,
     .help = "Interrupts an earlier request of this connection.",
     .privilege = {Action::kInternal, Scope::kCluster},
     .run = run_cancel},
};

constexpr Command<Server> kMemberCommands[] = {
    {"top",
     "Gives the time spent on each collection.",
     {Action::kTop, Scope::kCluster},
     Access::kNone,
     kAnyFields,
     run_top},
};

}  // namespace

void add_monitoring_commands(Server& server) {
  server.commands().add(kCommands, server);
  if (server.options().program != Program::kRouter) server.commands().add(kMemberCommands, server);
}

}  // namespace ostraca
