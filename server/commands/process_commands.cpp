#include <unistd.h>

#include "proto/limits.h"
#include "server/commands/families.h"
#include "server/counters.h"
#include "server/cursors.h"
#include "server/parameters.h"
#include "server/process/run.h"
#include "server/server.h"
#include "server/version.h"

namespace ostraca {
namespace {

bool is_generic(std::string_view name) {
  return name.starts_with('$') || name.starts_with("api") || name == "lsid" || name == "comment" ||
         name == "maxTimeMS";
}

Document run_build_info(Server&, Context&, const Arguments&) {
  Builder parts;
  for (const int part : kCompatibleVersionParts) parts.push(part);
  return {{"version", kCompatibleVersion},
          {"versionArray", parts.finish_array()},
          {"ostracaVersion", ostraca_version()},
          {"modules", Array{}},
          {"bits", 64},
          {"debug", false},
          {"maxBsonObjectSize", static_cast<int>(kMaxDocumentBytes)}};
}

Document run_get_parameter(Server& server, Context&, const Arguments& args) {
  const Value subject = args.subject();
  const bool wants_all = subject.identical("*") ||
                         (subject.is_document() && subject.as_document()["allParameters"].truthy());
  const Document all = server.parameters().all();
  Builder out;
  for (const auto& [name, value] : all) {
    if (wants_all || !args[name].is_missing()) out.add(name, value);
  }
  if (out.empty()) fail(ErrorCode::kInvalidOptions, "no option found to get");
  return out.finish();
}

Document run_set_parameter(Server& server, Context&, const Arguments& args) {
  std::optional<std::int64_t> first_was;
  for (const auto& [name, value] : args.all()) {
    if (name == args.name() || is_generic(name)) continue;
    const std::int64_t was = server.parameters().set(name, value);
    if (!first_was) first_was = was;
  }
  if (!first_was) fail(ErrorCode::kInvalidOptions, "no option found to set");
  return {{"was", *first_was}};
}

Document run_get_command_line(Server& server, Context&, const Arguments&) {
  Builder arguments;
  for (const std::string& argument : server.options().arguments) arguments.push(argument);
  return {{"argv", arguments.finish_array()}, {"parsed", server.options().parsed}};
}

// mongosh asks for these when it connects.
Document run_get_log(Server&, Context&, const Arguments& args) {
  if (args.subject().identical("*")) return {{"names", Array{"startupWarnings"}}};
  if (!args.subject().identical("startupWarnings")) unsupported("getLog of the whole log");
  return {{"totalLinesWritten", 0}, {"log", Array{}}};
}

Document operation_counts(const Counters& counters) {
  std::int64_t others = 0;
  for (const Action action :
       {Action::kConnect, Action::kInspect, Action::kDefine, Action::kManage, Action::kInternal}) {
    others += counters.commands(action);
  }
  return {{"insert", counters.commands(Action::kInsert)},
          {"query", counters.commands(Action::kFind)},
          {"update", counters.commands(Action::kUpdate)},
          {"delete", counters.commands(Action::kRemove)},
          {"command", others}};
}

Document run_server_status(Server& server, Context&, const Arguments& args) {
  const Counters& counters = server.counters();
  const Options& options = server.options();
  const std::chrono::duration<double> uptime = net::Clock::now() - counters.started;
  const std::int64_t open = counters.open_connections;
  const auto limit = static_cast<std::int64_t>(options.max_connections);
  const auto cursors = static_cast<std::int64_t>(server.cursors().size());
  const Node::Description node = server.node().describe(false);
  const Document status{
      {"host", fmt::format("{}:{}", net::host_name(), options.port)},
      {"version", kCompatibleVersion},
      {"process", options.program == Program::kRouter ? "mongos" : "mongod"},
      {"pid", std::int64_t{getpid()}},
      {"uptime", uptime.count()},
      {"uptimeMillis", static_cast<std::int64_t>(uptime.count() * 1000)},
      {"localTime", Date::now()},
      {"connections", Document{{"current", Value::narrowest(open)},
                               {"available", Value::narrowest(limit - open)},
                               {"totalCreated", Value::narrowest(counters.accepted_connections)},
                               {"rejected", Value::narrowest(counters.rejected_connections)}}},
      {"opcounters", operation_counts(counters)},
      {"repl", node.fields.has("setName") ? Value(node.fields) : Value()},
      {"metrics", Document{{"cursor", Document{{"open", Document{{"total", cursors}}}}}}}};
  Builder out;
  for (const auto& [section, value] : status) {
    if (!value.is_document() || args.flag(section, true)) out.add(section, value);
  }
  return out.finish();
}

Document run_list_commands(Server& server, Context&, const Arguments&) {
  Builder out;
  out.open_document("commands");
  for (const auto& [name, row] : server.commands().rows()) {
    out.add(name, Document{{"help", row.help},
                           {"adminOnly", row.privilege.scope == Scope::kCluster},
                           {"secondaryOk", row.access == Access::kNone},
                           {"requiresAuth", row.privilege.action != Action::kConnect}});
  }
  return out.close().finish();
}

Document run_shutdown(Server&, Context&, const Arguments&) {
  request_shutdown();
  return {};
}

constexpr Privilege kAnyone{Action::kConnect, Scope::kDatabase};
constexpr Privilege kInspectCluster{Action::kInspect, Scope::kCluster};
constexpr Privilege kManageCluster{Action::kManage, Scope::kCluster};
// No acknowledged write depends on this member, so there is never a reason to refuse or to wait.
constexpr Field kShutdownFields[] = {{"force", FieldType::kFlag},
                                     {"timeoutSecs", FieldType::kNumber}};

constexpr Command<Server> kCommands[] = {
    {"buildInfo", "Gives the version.", kAnyone, Access::kNone, {}, run_build_info},
    {"buildinfo", "Gives the version.", kAnyone, Access::kNone, {}, run_build_info},
    {"getParameter", "Reads settings.", kInspectCluster, Access::kNone, kAnyFields,
     run_get_parameter},
    {"setParameter", "Changes settings.", kManageCluster, Access::kNone, kAnyFields,
     run_set_parameter},
    {"getCmdLineOpts",
     "Gives the start-up options.",
     kInspectCluster,
     Access::kNone,
     {},
     run_get_command_line},
    {"getLog", "Gives the start-up warnings.", kInspectCluster, Access::kNone, {}, run_get_log},
    {"serverStatus",
     "Gives this process's counters.",
     {Action::kInspect, Scope::kDatabase},
     Access::kNone,
     kAnyFields,
     run_server_status},
    {"listCommands", "Lists the commands.", kAnyone, Access::kNone, {}, run_list_commands},
    {"shutdown", "Stops this process.", kManageCluster, Access::kNone, kShutdownFields,
     run_shutdown},
};

}  // namespace

void add_process_commands(Server& server) { server.commands().add(kCommands, server); }

}  // namespace ostraca
