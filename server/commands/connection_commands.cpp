#include <algorithm>

#include "proto/limits.h"
#include "server/auth/login_commands.h"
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
  auth::add_to_hello(out, context, args);
  return out.finish();
}

Document run_ping(Server&, Context&, const Arguments&) { return {}; }

Document run_whats_my_uri(Server&, Context& context, const Arguments&) {
  return {{"you", context.connection.peer}};
}

constexpr Privilege kAnyone{Action::kConnect, Scope::kDatabase};
constexpr std::string_view kHelloHelp = "Describes this server, at once or when that changes.";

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
};

}  // namespace

void add_connection_commands(Server& server) { server.commands().add(kCommands, server); }

}  // namespace ostraca
