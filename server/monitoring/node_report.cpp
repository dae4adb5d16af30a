#include "server/monitoring/node_report.h"

#include <algorithm>

#include "server/monitoring/host_info.h"
#include "server/monitoring/monitoring.h"
#include "server/parameters.h"
#include "server/server.h"
#include "server/version.h"

namespace ostraca {
namespace {

constexpr std::int64_t kRateSlices = 3;
constexpr std::string_view kSections[] = {"replication", "storage", "diskSpace"};

double operations_per_second(UsageTable& usage) {
  const std::int64_t now = current_slice();
  const Bins last{now - kRateSlices, now, kRateSlices};
  return static_cast<double>(usage.history(last).front().total()) /
         static_cast<double>(last.length(0).count());
}

Document describe_vitals(Server& server) {
  Monitoring& monitoring = server.monitoring();
  const net::Duration uptime = net::Clock::now() - monitoring.counters.started;
  Builder out;
  out.add("host", monitoring.host).add("version", ostraca_version());
  out.add("uptimeSeconds", std::int64_t{uptime / std::chrono::seconds(1)});
  out.add("connections", monitoring.counters.open_connections.load());
  out.add("residentBytes", describe_memory()["resident"].to_long() << 20);
  out.add("perSecond", operations_per_second(monitoring.usage));
  for (const Monitoring::Section& section : monitoring.sections) {
    if (std::ranges::count(kSections, section.name) > 0) out.add(section.name, section.read());
  }
  return out.finish();
}

// The oldest of the reads and writes that will be slow when they end. A getMore is left out, since
// it may only be waiting for events.
std::vector<Document> list_running(Server& server) {
  const std::chrono::milliseconds slow(server.parameters().slow_command_millis.load());
  const net::Deadline now = net::Clock::now();
  const auto is_slow = [&](const Operation& operation) {
    return operation.row.access != Access::kNone && operation.row.traffic != Traffic::kGetMore &&
           operation.row.privilege.purpose != Purpose::kInternal &&
           operation.context.connection.id != 0 && now - operation.began >= slow;
  };
  // Describing costs far more than looking, and an overloaded node has thousands.
  OperationTable& operations = server.monitoring().operations;
  std::vector<net::Deadline> starts;
  operations.for_each([&](const Operation& operation) {
    if (is_slow(operation)) starts.push_back(operation.began);
  });
  if (starts.empty()) return {};
  std::ranges::sort(starts);
  const net::Deadline latest = starts[std::min(starts.size(), SlowCommands::kKept) - 1];

  std::vector<Document> rows;
  operations.for_each([&](const Operation& operation) {
    if (!is_slow(operation) || operation.began > latest) return;
    const std::int64_t millis = (now - operation.began) / std::chrono::milliseconds(1);
    Builder out;
    out.add_all(SlowCommands::describe(operation, millis)).add("opid", operation.id());
    rows.push_back(out.finish());
  });
  return rows;
}

Array encode_all(const std::vector<Document>& documents) {
  Builder out;
  for (const Document& document : documents) out.push(document);
  return out.finish_array();
}

std::vector<Document> decode_all(const Fields& fields, std::string_view name) {
  const std::vector<DocumentView> views = fields.documents(name);
  return {views.begin(), views.end()};
}

}  // namespace

Document ReportNode::Reply::encode() const {
  Builder bins;
  for (const Workload& workload : history) bins.push(workload.encode());
  return {{"vitals", vitals},
          {"history", bins.finish_array()},
          {"slow", encode_all(slow)},
          {"work", encode_all(work)}};
}

ReportNode::Reply ReportNode::Reply::decode(DocumentView reply) {
  const Fields fields(reply, kName);
  Reply decoded{.vitals = Document(fields.document("vitals")),
                .slow = decode_all(fields, "slow"),
                .work = decode_all(fields, "work")};
  for (const DocumentView bin : fields.documents("history")) {
    decoded.history.push_back(Workload::decode(bin));
  }
  return decoded;
}

Document ReportNode::encode() const { return {{kName, bins.encode()}, {"$db", "admin"}}; }

ReportNode ReportNode::decode(DocumentView command) {
  return {Bins::decode(Fields(command, kName).document(kName))};
}

ReportNode::Reply report_node(Server& server, const ReportNode& request) {
  Monitoring& monitoring = server.monitoring();
  ReportNode::Reply reply{.vitals = describe_vitals(server),
                          .history = monitoring.usage.history(request.bins),
                          .slow = list_running(server)};
  for (Document& row : monitoring.slow_commands.recent()) reply.slow.push_back(std::move(row));
  if (monitoring.background_work) reply.work = monitoring.background_work();
  return reply;
}

}  // namespace ostraca
