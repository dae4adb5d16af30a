#include "proto/limits.h"
#include "server/auth/login.h"
#include "server/commands/families.h"
#include "server/log.h"
#include "server/monitoring/host_info.h"
#include "server/monitoring/monitoring.h"
#include "server/net/peer.h"
#include "server/net/tls.h"
#include "server/process/run.h"
#include "server/server.h"
#include "server/version.h"

namespace ostraca {
namespace {

Document run_build_info(Server&, Context&, const Arguments&) {
  Builder parts;
  for (const int part : kCompatibleVersionParts) parts.push(part);
  return {{"version", kCompatibleVersion},
          {"versionArray", parts.finish_array()},
          {"ostracaVersion", ostraca_version()},
          {"gitVersion", "nogitversion"},
          {"modules", Array{}},
          {"javascriptEngine", "none"},
          {"openssl", Document{{"running", net::running_openssl_version()},
                               {"compiled", net::compiled_openssl_version()}}},
          {"bits", 64},
          {"debug", false},
          {"maxBsonObjectSize", static_cast<int>(kMaxDocumentBytes)},
          {"storageEngines", Array{kStorageEngine}}};
}

Document run_host_info(Server& server, Context&, const Arguments&) {
  Document info;
  net::run_blocking([&] { info = describe_host(server.monitoring().host); });
  return info;
}

Document run_get_command_line(Server& server, Context&, const Arguments&) {
  Builder arguments;
  for (const std::string& argument : server.options().arguments) arguments.push(argument);
  return {{"argv", arguments.finish_array()}, {"parsed", server.options().parsed}};
}

// mongosh asks for the start-up warnings when it connects.
Document run_get_log(Server&, Context&, const Arguments& args) {
  const std::string_view name = args.string(args.name());
  if (name == "*") return {{"names", Array{"global", "startupWarnings"}}};
  if (name == "startupWarnings") return {{"totalLinesWritten", 0}, {"log", Array{}}};
  if (name != "global") fail(ErrorCode::kOperationFailed, "There is no log named '{}'", name);
  const log::Recent recent = log::recent();
  Builder lines;
  for (const std::string& line : recent.lines) lines.push(line);
  return {{"totalLinesWritten", Value::narrowest(recent.written)}, {"log", lines.finish_array()}};
}

Document run_log_rotate(Server& server, Context&, const Arguments& args) {
  const Value subject = args.subject();
  if (!subject.is_string() && !subject.is_number() && subject.type() != Type::kBool) {
    args.fail_type(args.name(), subject, "a number or a string");
  }
  if (subject.is_string() && subject.as_string() != "server") {
    fail(ErrorCode::kNoSuchKey, "There is no log named '{}'", subject.as_string());
  }
  net::run_blocking([&] { rotate_log(server.options()); });
  return {};
}

Document run_list_commands(Server& server, Context& context, const Arguments&) {
  const auth::User* user = auth::user_of(context.connection);
  const bool for_node = user != nullptr && user->is_node;
  Builder out;
  out.open_document("commands");
  for (const auto& [name, row] : server.commands().rows()) {
    const bool is_internal = row.privilege.purpose == Purpose::kInternal;
    if (is_internal && !for_node) continue;
    out.open_document(name).add("help", row.help);
    if (is_internal) out.add("betweenNodes", true);
    out.add("requiresAuth", row.privilege.action != Action::kConnect);
    // A read runs on a secondary only if its read preference says so.
    out.add("secondaryOk", row.access == Access::kNone);
    out.add("adminOnly", row.privilege.is_admin_only());
    if (row.access == Access::kRead) out.add("secondaryOverrideOk", true);
    out.add("apiVersions", row.api == Api::kVersion1 ? Array{"1"} : Array{});
    out.add("deprecatedApiVersions", Array{}).close();
  }
  return out.close().finish();
}

Document run_drop_connections(Server&, Context&, const Arguments& args) {
  std::vector<net::Address> addresses;
  for (const auto& [position, host] : args.array("hostAndPort")) {
    if (host.is_nullish()) continue;
    if (!host.is_string()) args.fail_type("hostAndPort", host, "string");
    addresses.push_back(net::Address::parse(host.as_string()));
  }
  for (const net::Address& address : addresses) net::disconnect(address);
  return {};
}

Document run_rotate_certificates(Server&, Context&, const Arguments& args) {
  net::run_blocking([] { net::reload_tls_files(); });
  if (const auto certificate = net::server_certificate()) {
    log::info("New connections get the certificate of {}. {}", certificate->subject,
              args.string_or("message", ""));
  }
  return {};
}

Document run_shutdown(Server& server, Context& context, const Arguments&) {
  if (!server.options().access_control && !net::is_loopback(context.connection.peer)) {
    fail(ErrorCode::kUnauthorized, "shutdown must run from localhost when running db without auth");
  }
  request_shutdown();
  return {};
}

constexpr Privilege kAnyUser{Action::kAnyUser, Scope::kDatabase};
constexpr Field kDropConnectionsFields[] = {{"hostAndPort", FieldType::kArray, true}};
// No acknowledged write depends on this member, so there is never a reason to refuse or to wait.
constexpr Field kShutdownFields[] = {{"force", FieldType::kFlag},
                                     {"timeoutSecs", FieldType::kNumber}};
constexpr Field kRotateFields[] = {{"message", FieldType::kString}};
constexpr Command<Server> kCommands[] = {
    {"buildInfo", "Gives the version.", kAnyUser, Access::kNone, {}, run_build_info},
    {"buildinfo", "Gives the version.", kAnyUser, Access::kNone, {}, run_build_info},
    {"hostInfo",
     "Describes the machine.",
     {Action::kHostInfo, Scope::kProcess},
     Access::kNone,
     {},
     run_host_info},
    {.name = "getCmdLineOpts",
     .help = "Gives the start-up options.",
     .privilege = {Action::kGetCmdLineOpts, Scope::kCluster},
     .run = run_get_command_line},
    {"getLog",
     "Gives the log's last lines.",
     {Action::kGetLog, Scope::kCluster},
     Access::kNone,
     {},
     run_get_log},
    {"logRotate",
     "Starts a new log file.",
     {Action::kLogRotate, Scope::kCluster},
     Access::kNone,
     {},
     run_log_rotate},
    {"listCommands", "Lists the commands.", kAnyUser, Access::kNone, kAnyFields, run_list_commands},
    {"dropConnections",
     "Closes the connections to other nodes.",
     {Action::kDropConnections, Scope::kCluster},
     Access::kNone,
     kDropConnectionsFields,
     run_drop_connections},
    {.name = "rotateCertificates",
     .help = "Reads the files of TLS again.",
     .privilege = {Action::kRotateCertificates, Scope::kCluster},
     .fields = kRotateFields,
     .run = run_rotate_certificates},
    {"shutdown",
     "Stops this process.",
     {Action::kShutdown, Scope::kCluster},
     Access::kNone,
     kShutdownFields,
     run_shutdown},
};

}  // namespace

void add_process_commands(Server& server) { server.commands().add(kCommands, server); }

}  // namespace ostraca
