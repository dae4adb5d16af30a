#include <algorithm>

#include "proto/limits.h"
#include "server/commands/families.h"
#include "server/parameters.h"
#include "server/server.h"
#include "server/topology.h"
#include "server/version.h"

namespace ostraca {
namespace {

constexpr ErrorCode kAwaitNeedsBothFields{31368};
constexpr ErrorCode kCounterFromTheFuture{31382};
constexpr ErrorCode kNegativeAwaitTime{31373};

// Not any loopback address: a port mapping on this machine may come from one of the others.
bool is_localhost(std::string_view peer) {
  return peer.starts_with("127.0.0.1:") || peer.starts_with("[::1]:");
}

// There are no users yet, so the answer is always to name no mechanism.
void check_user_name(const Arguments& args) {
  const Value user = args["saslSupportedMechs"];
  if (user.is_missing()) return;
  if (!user.is_string() && !user.is_document())
    args.fail_type("saslSupportedMechs", user, "string");
  const bool whole = user.is_string()
                         ? user.as_string().find('.') != std::string_view::npos
                         : user.as_document().has("user") && user.as_document().has("db");
  if (!whole) fail(ErrorCode::kBadValue, "saslSupportedMechs must name a database and a user");
}

// Returns whether this is a hello that waits for a change.
bool await_change(Topology& topology, const Arguments& args) {
  if (!args.has("topologyVersion") && !args.has("maxAwaitTimeMS")) return false;
  if (!args.has("topologyVersion") || !args.has("maxAwaitTimeMS")) {
    fail(kAwaitNeedsBothFields, "topologyVersion and maxAwaitTimeMS must be given together");
  }
  const std::int64_t millis = std::min<std::int64_t>(args.integer("maxAwaitTimeMS"), INT32_MAX);
  if (millis < 0) fail(kNegativeAwaitTime, "maxAwaitTimeMS must be a non-negative integer");
  const Fields known(args.document("topologyVersion"), "topologyVersion");
  if (known.required("processId", Type::kObjectId).as_object_id() != topology.process_id()) {
    return true;
  }
  if (known.integer("counter") > topology.counter()) {
    fail(kCounterFromTheFuture, "The topologyVersion's counter is ahead of the server's");
  }
  topology.wait_for_change(known.integer("counter"),
                           net::Clock::now() + std::chrono::milliseconds(millis));
  return true;
}

void add_compressors(Builder& out, const Server& server, const Arguments& args) {
  const std::vector<std::string>& enabled = server.options().compressors;
  Builder agreed;
  for (const std::string_view name : args.strings("compression")) {
    if (std::ranges::find(enabled, name) != enabled.end()) agreed.push(name);
  }
  if (!agreed.empty()) out.add("compression", agreed.finish_array());
}

Document run_hello(Server& server, Context& context, const Arguments& args) {
  check_user_name(args);
  Topology& topology = server.topology();
  const bool awaited = await_change(topology, args);
  // The counter is read first, so a change in between is reported again, never missed.
  const std::int64_t counter = topology.counter();
  const Node::Description node =
      server.node().describe(args.has("client") && !is_localhost(context.connection.peer));
  const Document version{{"processId", topology.process_id()},
                         {"counter", node.provisional ? std::int64_t{0} : counter}};
  if (awaited && context.exhaust_allowed) {
    context.next_command = {{args.name(), 1},
                            {"topologyVersion", version},
                            {"maxAwaitTimeMS", args["maxAwaitTimeMS"]},
                            {"$db", args.database()}};
  }

  Builder out;
  if (args.flag("helloOk")) out.add("helloOk", true);
  out.add("topologyVersion", version);
  out.add(args.name() == "hello" ? "isWritablePrimary" : "ismaster", node.writable);
  out.add_all(node.fields);
  out.add("maxBsonObjectSize", static_cast<int>(kMaxDocumentBytes));
  out.add("maxMessageSizeBytes", static_cast<int>(kMaxMessageBytes));
  out.add("maxWriteBatchSize", static_cast<int>(kMaxWriteBatchSize));
  out.add("localTime", Date::now());
  out.add("logicalSessionTimeoutMinutes",
          Value::narrowest(server.parameters().session_timeout_minutes));
  out.add("connectionId", Value::narrowest(context.connection.id));
  out.add("minWireVersion", 0).add("maxWireVersion", kMaxWireVersion).add("readOnly", false);
  if (const std::string service = server.parameters().service_descriptor(); !service.empty()) {
    out.add("automationServiceDescriptor", service);
  }
  add_compressors(out, server, args);
  return out.finish();
}

Document run_ping(Server&, Context&, const Arguments&) { return {}; }

Document run_whats_my_uri(Server&, Context& context, const Arguments&) {
  return {{"you", context.connection.peer}};
}

Document run_connection_status(Server&, Context& context, const Arguments& args) {
  const Array none;
  return {{"authInfo", Document{{"authenticatedUsers", none},
                                {"authenticatedUserRoles", none},
                                {"authenticatedUserPrivileges",
                                 args.flag("showPrivileges") ? Value(none) : Value()}}},
          {"uuid", context.connection.uuid}};
}

Document run_log_in(Server&, Context&, const Arguments&) {
  fail(ErrorCode::kAuthenticationFailed, "Authentication failed: this server has no users");
}

Document run_sasl_continue(Server&, Context&, const Arguments&) {
  fail(ErrorCode::kProtocolError, "No SASL conversation has been started");
}

Document run_users_info(Server&, Context&, const Arguments& args) {
  const Value wanted = args.subject();
  const bool names = wanted.is_string() || wanted.is_document() || wanted.is_array();
  if (!names && wanted.to_exact_long() != 1) {
    fail(ErrorCode::kBadValue, "usersInfo takes 1, a user or a list of users");
  }
  return {{"users", Array{}}};
}

constexpr Privilege kAnyone{Action::kConnect, Scope::kDatabase};
constexpr std::string_view kHelloHelp = "Describes this server, at once or when that changes.";
constexpr std::string_view kLogInHelp = "Fails, as there are no users.";
constexpr Field kUsersInfoFields[] = {{"showCredentials", FieldType::kFlag},
                                      {"showCustomData", FieldType::kFlag},
                                      {"showPrivileges", FieldType::kFlag},
                                      {"showAuthenticationRestrictions", FieldType::kFlag},
                                      {"filter", FieldType::kDocument}};
constexpr Field kConnectionStatusFields[] = {{"showPrivileges", FieldType::kFlag}};

constexpr Command<Server> kCommands[] = {
    {"hello", kHelloHelp, kAnyone, Access::kNone, kAnyFields, run_hello, Api::kVersion1},
    {"isMaster", kHelloHelp, kAnyone, Access::kNone, kAnyFields, run_hello},
    {"ismaster", kHelloHelp, kAnyone, Access::kNone, kAnyFields, run_hello},
    {"ping", "Answers at once.", kAnyone, Access::kNone, {}, run_ping, Api::kVersion1},
    {"whatsmyuri",
     "Gives the client's address.",
     {Action::kAnyUser, Scope::kDatabase},
     Access::kNone,
     kAnyFields,
     run_whats_my_uri},
    {"connectionStatus", "Lists the connection's users.", kAnyone, Access::kNone,
     kConnectionStatusFields, run_connection_status},
    {"usersInfo",
     "Lists users, of which there are none.",
     {Action::kViewUser, Scope::kDatabase},
     Access::kNone,
     kUsersInfoFields,
     run_users_info},
    {"authenticate", kLogInHelp, kAnyone, Access::kNone, kAnyFields, run_log_in, Api::kVersion1},
    {"saslStart", kLogInHelp, kAnyone, Access::kNone, kAnyFields, run_log_in, Api::kVersion1},
    {"saslContinue", kLogInHelp, kAnyone, Access::kNone, kAnyFields, run_sasl_continue,
     Api::kVersion1},
};

}  // namespace

void add_connection_commands(Server& server) { server.commands().add(kCommands, server); }

}  // namespace ostraca
