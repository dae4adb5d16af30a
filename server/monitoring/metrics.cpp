#include "server/monitoring/metrics.h"

#include <span>

#include "server/monitoring/exposition.h"
#include "server/monitoring/monitoring.h"
#include "server/monitoring/server_status.h"
#include "server/server.h"
#include "server/version.h"

namespace ostraca {
namespace {

using Family = Exposition::Family;
using enum Exposition::Type;

constexpr double kMillis = 1e3;
constexpr double kMicros = 1e6;
constexpr double kMegabytes = 1.0 / (1 << 20);

// A figure of serverStatus. A process that lacks the figure lacks the metric.
struct Metric {
  Family family;
  std::string_view path;
  double per_unit = 1;  // How many of the figure's units make a second, or a byte.
  // If there is one, the path leads to a document, and each of its fields is a sample.
  std::string_view label;
};

constexpr Metric kMetrics[] = {
    {{"ostraca_uptime_seconds", kGauge, "Time since the process started."},
     "uptimeMillis",
     kMillis},
    {{"ostraca_cpu_user_seconds_total", kCounter, "Processor time in the process."},
     "extra_info.user_time_us",
     kMicros},
    {{"ostraca_cpu_system_seconds_total", kCounter, "Processor time in the kernel."},
     "extra_info.system_time_us",
     kMicros},
    {{"ostraca_memory_resident_bytes", kGauge, "Resident memory."}, "mem.resident", kMegabytes},
    {{"ostraca_memory_queries_bytes", kGauge, "What queries and cursors hold."},
     "memoryLimits.queries.bytes"},
    {{"ostraca_memory_queries_limit_bytes", kGauge, "What they may hold."},
     "memoryLimits.queries.limit"},
    {{"ostraca_tls_certificate_expiry_timestamp_seconds", kGauge, "When the certificate expires."},
     "security.SSLServerCertificateExpirationDate",
     kMillis},

    {{"ostraca_connections", kGauge, "Open connections."}, "connections.current"},
    {{"ostraca_connections_available", kGauge, "Connections left below the limit."},
     "connections.available"},
    {{"ostraca_connections_accepted_total", kCounter, "Connections accepted."},
     "connections.totalCreated"},
    {{"ostraca_connections_rejected_total", kCounter, "Connections refused at the limit."},
     "connections.rejected"},
    {{"ostraca_network_received_bytes_total", kCounter, "Bytes of requests."}, "network.bytesIn"},
    {{"ostraca_network_sent_bytes_total", kCounter, "Bytes of replies."}, "network.bytesOut"},

    {{"ostraca_operations_total", kCounter, "Finished commands, and statements of writes."},
     "opcounters",
     1,
     "type"},
    {{"ostraca_command_errors_total", kCounter, "Commands answered with an error."},
     "asserts.user"},
    {{"ostraca_internal_errors_total", kCounter, "Commands that failed by the server's fault."},
     "asserts.msg"},
    {{"ostraca_slow_commands_total", kCounter, "Commands logged as slow."},
     "metrics.operation.slow"},
    {{"ostraca_reads_running", kGauge, "Reads under way."}, "globalLock.activeClients.readers"},
    {{"ostraca_writes_running", kGauge, "Writes under way."}, "globalLock.activeClients.writers"},
    {{"ostraca_cursors", kGauge, "Open cursors."}, "metrics.cursor.open.total"},
    {{"ostraca_sessions", kGauge, "Sessions that have not expired."},
     "logicalSessionRecordCache.activeSessionsCount"},
    {{"ostraca_documents_returned_total", kCounter, "Documents returned by reads."},
     "metrics.document.returned"},
    {{"ostraca_documents_examined_total", kCounter, "Documents examined."},
     "metrics.queryExecutor.scannedObjects"},
    {{"ostraca_keys_examined_total", kCounter, "Index keys examined."},
     "metrics.queryExecutor.scanned"},
    {{"ostraca_documents_expired_total", kCounter, "Documents deleted by TTL indexes."},
     "metrics.ttl.deletedDocuments"},

    {{"ostraca_transactions_open", kGauge, "Open transactions."}, "transactions.currentOpen"},
    {{"ostraca_transactions_started_total", kCounter, "Transactions started."},
     "transactions.totalStarted"},
    {{"ostraca_transactions_committed_total", kCounter, "Transactions committed."},
     "transactions.totalCommitted"},
    {{"ostraca_transactions_prepared_total", kCounter, "Transactions prepared for another shard."},
     "transactions.totalPrepared"},
    {{"ostraca_transactions_aborted_total", kCounter, "Transactions aborted."},
     "transactions.totalAborted"},

    {{"ostraca_replication_primary", kGauge, "1 if this member takes writes."},
     "repl.isWritablePrimary"},
    {{"ostraca_replication_secondary", kGauge, "1 if this member is a secondary."},
     "repl.secondary"},
    {{"ostraca_replication_term", kGauge, "The election term."}, "replication.term"},
    {{"ostraca_replication_applied_index", kGauge, "The last log entry that is applied."},
     "replication.appliedIndex"},
    {{"ostraca_replication_log_bytes", kGauge, "The log that is kept."}, "replication.logBytes"},

    {{"ostraca_collections", kGauge, "Users' collections."}, "catalogStats.collections"},
    {{"ostraca_storage_documents", kGauge, "Documents in users' databases."}, "storage.documents"},
    {{"ostraca_storage_data_bytes", kGauge, "Their size before compression."}, "storage.dataBytes"},
    {{"ostraca_storage_file_bytes", kGauge, "Table files on disk."}, "storage.fileBytes"},
    {{"ostraca_storage_write_buffer_bytes", kGauge, "Changes that are not in table files yet."},
     "storage.writeBufferBytes"},
    {{"ostraca_storage_cache_bytes", kGauge, "Cached blocks and rows."}, "storage.cacheBytes"},
    {{"ostraca_storage_cache_capacity_bytes", kGauge, "What the cache may hold."},
     "storage.cacheCapacityBytes"},
    {{"ostraca_storage_compaction_pending_bytes", kGauge, "What compaction has yet to rewrite."},
     "storage.pendingCompactionBytes"},
    {{"ostraca_disk_available_bytes", kGauge, "Room left on the data folder's file system."},
     "diskSpace.freeBytes"},
    {{"ostraca_disk_low", kGauge, "1 while that is under the reserve, so data may not grow."},
     "diskSpace.low"},
    {{"ostraca_disk_size_bytes", kGauge, "The size of that file system."}, "storage.diskBytes"},

    {{"ostraca_migrations_receiving", kGauge, "Ranges that this shard is copying."},
     "shardingStatistics.rangesArriving"},
    {{"ostraca_migrations_received_total", kCounter, "Ranges that this shard copied in full."},
     "shardingStatistics.rangesReceived"},
    {{"ostraca_migrations_failed_total", kCounter, "Ranges whose copying to this shard failed."},
     "shardingStatistics.rangesFailed"},
    {{"ostraca_migration_received_documents_total", kCounter, "Documents copied to this shard."},
     "shardingStatistics.countDocsClonedOnRecipient"},
    {{"ostraca_migration_received_bytes_total", kCounter, "Their size."},
     "shardingStatistics.countBytesClonedOnRecipient"},

    {{"ostraca_cluster_shards", kGauge, "Shards in the catalog."}, "cluster.shards"},
    {{"ostraca_cluster_chunks", kGauge, "Chunks in the catalog."}, "cluster.chunks"},
    {{"ostraca_cluster_changes", kGauge, "Migrations and changes of definitions under way."},
     "cluster.changes"},
};

// Of each row of replication.members, which only a primary has.
constexpr Metric kMemberMetrics[] = {
    {{"ostraca_replication_member_up", kGauge, "1 if the member answers this primary."},
     "responsive"},
    {{"ostraca_replication_lag_seconds", kGauge, "The age of the oldest write the member lacks."},
     "lagMillis",
     kMillis},
    {{"ostraca_replication_lag_entries", kGauge, "Log entries that the member has yet to apply."},
     "lagEntries"},
};

constexpr Family kBuild{"ostraca_build_info", kGauge, "Always 1; the labels name the process."};
constexpr Family kDuration{"ostraca_command_duration_seconds", kHistogram,
                           "How long commands took."};
// From 32 microseconds to 67 seconds.
constexpr std::size_t kFirstBucket = 4;
constexpr std::size_t kLastBucket = 25;

Value find(Value from, std::string_view path) {
  if (!from.is_document()) return {};
  const std::size_t dot = path.find('.');
  const Value field = from.as_document()[path.substr(0, dot)];
  return dot == std::string_view::npos ? field : find(field, path.substr(dot + 1));
}

void add_sample(Exposition& out, const Metric& metric, Exposition::Label label, Value figure) {
  if (figure.type() == Type::kBool) figure = figure.as_bool() ? 1 : 0;
  if (figure.type() == Type::kDate) figure = figure.as_date().millis;
  if (figure.is_number()) out.add(metric.family, {label}, figure.to_double() / metric.per_unit);
}

void add_metric(Exposition& out, const Metric& metric, Value status) {
  const Value found = find(status, metric.path);
  if (!found.is_document()) return add_sample(out, metric, {}, found);
  for (const auto& [name, figure] : found.as_document()) {
    add_sample(out, metric, {metric.label, name}, figure);
  }
}

void add_members(Exposition& out, Value members) {
  if (!members.is_array()) return;
  for (const Metric& metric : kMemberMetrics) {
    for (const auto& [position, member] : members.as_document()) {
      add_sample(out, metric, {"member", find(member, "name").as_string()},
                 find(member, metric.path));
    }
  }
}

void add_histogram(Exposition& out, Exposition::Label label, const Usage::Latencies& latencies) {
  std::int64_t below = 0;
  for (std::size_t bucket = 0; bucket <= kLastBucket; ++bucket) {
    if (bucket < latencies.histogram.size()) below += latencies.histogram[bucket];
    if (bucket < kFirstBucket) continue;
    const double limit = static_cast<double>(std::int64_t{2} << bucket) / kMicros;
    out.add(kDuration, {label, {"le", fmt::format("{}", limit)}}, static_cast<double>(below),
            "_bucket");
  }
  const auto count = static_cast<double>(latencies.tally.count);
  out.add(kDuration, {label, {"le", "+Inf"}}, count, "_bucket");
  out.add(kDuration, {label}, static_cast<double>(latencies.tally.micros) / kMicros, "_sum");
  out.add(kDuration, {label}, count, "_count");
}

}  // namespace

std::string describe_metrics(Server& server) {
  const Options& options = server.options();
  Exposition out;
  out.add(kBuild,
          {{"version", ostraca_version()},
           {"program", program_name(options.program)},
           {"set", options.replica_set}},
          1);
  const Document status = describe_server(server, {});
  for (const Metric& metric : kMetrics) add_metric(out, metric, status);
  add_members(out, find(status, "replication.members"));
  const Usage usage = server.monitoring().usage.whole();
  for (std::size_t group = 0; group < std::size(usage.by_group); ++group) {
    add_histogram(out, {"type", Usage::kGroupNames[group]}, usage.by_group[group]);
  }
  return out.finish();
}

}  // namespace ostraca
