#include "server/monitoring/server_status.h"

#include <unistd.h>

#include <algorithm>
#include <set>

#include "server/cursors.h"
#include "server/monitoring/host_info.h"
#include "server/monitoring/monitoring.h"
#include "server/net/tls.h"
#include "server/node_memory.h"
#include "server/server.h"
#include "server/sessions.h"
#include "server/version.h"

namespace ostraca {
namespace {

Value count_of(std::size_t count) { return Value::narrowest(static_cast<std::int64_t>(count)); }

net::Duration uptime(Server& server) { return net::Clock::now() - server.counters().started; }

// A failed check stops the process, so only the errors that clients see are counted.
Document asserts(Server& server, Value) {
  Counters& counters = server.counters();
  return {{"regular", 0},
          {"warning", 0},
          {"msg", Value::narrowest(counters.total(Count::kInternalErrors))},
          {"user", Value::narrowest(counters.total(Count::kErrors))},
          {"rollovers", 0}};
}

Document connections(Server& server, Value) {
  std::set<std::int64_t> active;
  server.monitoring().operations.for_each(
      [&](const Operation& operation) { active.insert(operation.context.connection.id); });
  active.erase(0);
  const Counters& counters = server.counters();
  const std::int64_t open = counters.open_connections;
  const auto limit = static_cast<std::int64_t>(server.options().max_connections);
  return {{"current", Value::narrowest(open)},
          {"available", Value::narrowest(std::max<std::int64_t>(limit - open, 0))},
          {"totalCreated", Value::narrowest(counters.accepted_connections)},
          {"rejected", Value::narrowest(counters.rejected_connections)},
          {"active", count_of(active.size())}};
}

// There is no global lock to queue for; this is where tools look for the running reads and writes.
Document global_lock(Server& server, Value) {
  int readers = 0;
  int writers = 0;
  server.monitoring().operations.for_each([&](const Operation& operation) {
    if (operation.row.access == Access::kRead) ++readers;
    if (operation.row.access >= Access::kWrite) ++writers;
  });
  const auto clients = [](int reading, int writing) {
    return Document{{"total", reading + writing}, {"readers", reading}, {"writers", writing}};
  };
  return {{"totalTime", std::int64_t{uptime(server) / std::chrono::microseconds(1)}},
          {"currentQueue", clients(0, 0)},
          {"activeClients", clients(readers, writers)}};
}

Document sessions(Server& server, Value) {
  return {{"activeSessionsCount", count_of(server.sessions().size())}};
}

Document network(Server& server, Value) {
  Counters& counters = server.counters();
  return {{"bytesIn", counters.total(Count::kBytesIn)},
          {"bytesOut", counters.total(Count::kBytesOut)},
          {"numRequests", counters.total(Count::kRequests)}};
}

Document latencies(Server& server, Value options) {
  const bool histograms = options.is_document() && options.as_document()["histograms"].truthy();
  return server.monitoring().usage.whole().as_latency_stats(histograms);
}

Document operation_counts(Server& server, Value) {
  const Usage usage = server.monitoring().usage.whole();
  const auto count = [&](Traffic kind) { return usage.statements[static_cast<std::size_t>(kind)]; };
  return {{"insert", count(Traffic::kInsert)},   {"query", count(Traffic::kQuery)},
          {"update", count(Traffic::kUpdate)},   {"delete", count(Traffic::kRemove)},
          {"getmore", count(Traffic::kGetMore)}, {"command", count(Traffic::kCommand)}};
}

Document replication(Server& server, Value) {
  const Node::Description node = server.node().describe(false);
  if (!node.fields.has("setName")) return {};
  return Builder().add("isWritablePrimary", node.writable).add_all(node.fields).finish();
}

Document security(Server&, Value) {
  const std::optional<net::CertificateSummary> certificate = net::server_certificate();
  if (!certificate) return {};
  return {{"SSLServerSubjectName", certificate->subject},
          {"SSLServerHasCertificateAuthority", !net::tls_settings().uses_system_authorities},
          {"SSLServerCertificateExpirationDate", certificate->expires}};
}

Document metrics(Server& server, Value) {
  const Usage usage = server.monitoring().usage.whole();
  const auto cursors = static_cast<std::int64_t>(server.cursors().size());
  return {{"cursor", Document{{"open", Document{{"total", cursors}}}}},
          {"document", Document{{"returned", usage.rows_returned}}},
          {"operation", Document{{"slow", server.monitoring().slow_commands.total()}}},
          {"queryExecutor", Document{{"scanned", usage.keys_examined},
                                     {"scannedObjects", usage.documents_examined}}},
          {"ttl", Document{{"deletedDocuments", server.counters().total(Count::kExpiredDocuments)},
                           {"passes", server.counters().total(Count::kExpiryPasses)}}}};
}

// One that comes out empty is left out. The Value is what the command says under its name.
constexpr std::pair<std::string_view, Document (*)(Server&, Value)> kSections[] = {
    {"asserts", asserts},
    {"connections", connections},
    {"extra_info", [](Server&, Value) { return describe_resource_use(); }},
    {"globalLock", global_lock},
    {"logicalSessionRecordCache", sessions},
    {"network", network},
    {"opLatencies", latencies},
    {"opcounters", operation_counts},
    {"repl", replication},
    {"security", security},
    {"mem", [](Server&, Value) { return describe_memory(); }},
    {"memoryLimits", [](Server& server, Value) { return server.memory().describe(); }},
    {"metrics", metrics},
};

}  // namespace

Document describe_server(Server& server, DocumentView options) {
  const std::int64_t millis = uptime(server) / std::chrono::milliseconds(1);
  const std::int64_t seconds = millis / 1000;
  Builder out;
  out.add("host", server.monitoring().host).add("version", kCompatibleVersion);
  out.add("process", server.options().program == Program::kRouter ? "mongos" : "mongod");
  out.add("pid", std::int64_t{getpid()}).add("uptime", static_cast<double>(seconds));
  out.add("uptimeMillis", millis).add("uptimeEstimate", seconds).add("localTime", Date::now());

  const auto is_wanted = [options](std::string_view name) {
    return options[name].is_missing() || options[name].truthy();
  };
  for (const auto& [name, read] : kSections) {
    if (!is_wanted(name)) continue;
    if (const Document section = read(server, options[name]); !section.empty())
      out.add(name, section);
  }
  for (const Monitoring::Section& section : server.monitoring().sections) {
    if (is_wanted(section.name)) out.add(section.name, section.read());
  }
  return out.finish();
}

Document run_server_status(Server& server, Context&, const Arguments& args) {
  return describe_server(server, args.all());
}

}  // namespace ostraca
