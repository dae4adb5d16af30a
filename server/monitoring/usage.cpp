#include "server/monitoring/usage.h"

#include <algorithm>
#include <bit>
#include <boost/unordered/unordered_flat_map.hpp>
#include <mutex>
#include <optional>

#include "server/monitoring/operations.h"

namespace ostraca {
namespace {

constexpr std::size_t kMaxNameBytes = 255;
// In the order of Traffic.
constexpr std::string_view kTrafficNames[] = {"queries", "getmore", "insert",
                                              "update",  "remove",  "commands"};
// For each Usage::Group, its place in Workload::latencies. Other commands are no workload.
constexpr std::optional<std::size_t> kWorkloadGroups[] = {0, 1, std::nullopt, 2};

Usage::Group group_of(const Operation& operation) {
  if (operation.transaction) return Usage::Group::kTransactions;
  switch (operation.row.privilege.purpose) {
    case Purpose::kRead: return Usage::Group::kReads;
    case Purpose::kWrite: return Usage::Group::kWrites;
    default: return Usage::Group::kCommands;
  }
}

std::size_t bucket_of(std::int64_t micros) {
  return std::bit_width(static_cast<std::uint64_t>(micros) >> 1);
}

// A hello that waits for a change, or a getMore for an event, would drown the others' latencies.
bool has_only_waited(const Operation& operation) {
  return operation.row.privilege.purpose == Purpose::kConnect ||
         (operation.row.traffic == Traffic::kGetMore &&
          operation.context.effort.rows_returned == 0);
}

void add_to(History& history, const Operation& operation, net::Duration taken,
            std::int64_t micros) {
  const auto group = kWorkloadGroups[static_cast<std::size_t>(group_of(operation))];
  if (!group) return;
  Workload& workload = history.at(operation.began + taken);
  workload.operations[static_cast<std::size_t>(operation.row.traffic)] +=
      operation.context.effort.statements;
  if (micros == 0) return;
  Workload::Histogram& histogram = workload.latencies[*group];
  ++histogram[std::min(bucket_of(micros), histogram.size() - 1)];
}

void add_to(Usage& usage, const Operation& operation, std::int64_t micros) {
  const Tally once{1, micros};
  const auto traffic = static_cast<std::size_t>(operation.row.traffic);
  usage.by_traffic[traffic] += once;
  if (operation.row.access >= Access::kWrite) usage.writing += once;

  Usage::Latencies& latencies = usage.by_group[static_cast<std::size_t>(group_of(operation))];
  latencies.tally += once;
  const std::size_t bucket = bucket_of(micros);
  if (latencies.histogram.size() <= bucket) latencies.histogram.resize(bucket + 1);
  ++latencies.histogram[bucket];

  const Context::Effort& effort = operation.context.effort;
  usage.statements[traffic] += effort.statements;
  usage.keys_examined += effort.keys_examined;
  usage.documents_examined += effort.documents_examined;
  usage.rows_returned += effort.rows_returned;
}

Document encode(Tally tally) { return {{"time", tally.micros}, {"count", tally.count}}; }

struct Part {
  std::mutex mutex;
  Usage whole;
  History history;
  boost::unordered_flat_map<std::string, std::unique_ptr<Usage>> collections;
  std::string name;  // Keeps its memory from one look-up to the next.

  // Null if there is no room.
  Usage* find_or_add(std::string_view database, std::string_view collection) {
    name.assign(database).append(1, '.').append(collection);
    if (const auto found = collections.find(name); found != collections.end()) {
      return found->second.get();
    }
    // It becomes a field's name in the reply of top.
    if (name.find('\0') != std::string::npos) return nullptr;
    if (collections.size() >= UsageTable::kMaxCollections) return nullptr;
    return collections.emplace(name, std::make_unique<Usage>()).first->second.get();
  }
};

}  // namespace

Tally& Tally::operator+=(const Tally& other) {
  count += other.count;
  micros += other.micros;
  return *this;
}

Usage& Usage::operator+=(const Usage& other) {
  for (std::size_t i = 0; i < kTrafficKinds; ++i) {
    by_traffic[i] += other.by_traffic[i];
    statements[i] += other.statements[i];
  }
  for (std::size_t i = 0; i < std::size(by_group); ++i) {
    by_group[i].tally += other.by_group[i].tally;
    std::vector<std::int64_t>& sums = by_group[i].histogram;
    const std::vector<std::int64_t>& added = other.by_group[i].histogram;
    sums.resize(std::max(sums.size(), added.size()));
    for (std::size_t bucket = 0; bucket < added.size(); ++bucket) sums[bucket] += added[bucket];
  }
  writing += other.writing;
  keys_examined += other.keys_examined;
  documents_examined += other.documents_examined;
  rows_returned += other.rows_returned;
  return *this;
}

Document Usage::as_top() const {
  Tally total;
  for (const Tally& tally : by_traffic) total += tally;
  Builder out;
  out.add("total", encode(total));
  out.add("readLock", encode({total.count - writing.count, total.micros - writing.micros}));
  out.add("writeLock", encode(writing));
  for (std::size_t i = 0; i < kTrafficKinds; ++i) out.add(kTrafficNames[i], encode(by_traffic[i]));
  return out.finish();
}

Document Usage::as_latency_stats(bool histograms) const {
  Builder out;
  for (std::size_t i = 0; i < std::size(by_group); ++i) {
    const auto& [tally, histogram] = by_group[i];
    out.open_document(kGroupNames[i]);
    if (histograms) {
      out.open_array("histogram");
      for (std::size_t bucket = 0; bucket < histogram.size(); ++bucket) {
        if (histogram[bucket] == 0) continue;
        const std::int64_t from = bucket == 0 ? 0 : std::int64_t{1} << bucket;
        out.push(Document{{"micros", from}, {"count", histogram[bucket]}});
      }
      out.close();
    }
    out.add("latency", tally.micros).add("ops", tally.count).close();
  }
  return out.finish();
}

struct UsageTable::Impl {
  template <class Visit>
  void visit_locked(Visit visit) {
    parts.for_each([&](Part& part) {
      const std::lock_guard lock(part.mutex);
      visit(part);
    });
  }

  bool by_collection;
  PerThread<Part> parts;
};

UsageTable::UsageTable(bool by_collection) : impl_(new Impl{by_collection}) {}
UsageTable::~UsageTable() = default;

void UsageTable::record(const Operation& operation, net::Duration taken) {
  const std::int64_t micros = std::chrono::ceil<std::chrono::microseconds>(taken).count();
  const std::string_view collection = impl_->by_collection ? operation.collection() : "";
  Part& part = impl_->parts.mine();
  const std::lock_guard lock(part.mutex);
  const std::int64_t working_micros = has_only_waited(operation) ? 0 : micros;
  add_to(part.whole, operation, working_micros);
  add_to(part.history, operation, taken, working_micros);
  if (collection.empty() || collection.size() > kMaxNameBytes) return;
  if (Usage* usage = part.find_or_add(operation.args.database(), collection)) {
    add_to(*usage, operation, micros);
  }
}

void UsageTable::count_statements(Traffic kind, std::int64_t count) {
  Part& part = impl_->parts.mine();
  const std::lock_guard lock(part.mutex);
  part.whole.statements[static_cast<std::size_t>(kind)] += count;
  part.history.at(net::Clock::now()).operations[static_cast<std::size_t>(kind)] += count;
}

void UsageTable::forget(std::string_view database, std::string_view collection) {
  const std::string name = fmt::format("{}.{}", database, collection);
  impl_->visit_locked([&](Part& part) {
    if (!collection.empty()) {
      part.collections.erase(name);
      return;
    }
    erase_if(part.collections, [&](const auto& entry) { return entry.first.starts_with(name); });
  });
}

Usage UsageTable::whole() {
  Usage sum;
  impl_->visit_locked([&](const Part& part) { sum += part.whole; });
  return sum;
}

std::vector<Workload> UsageTable::history(const Bins& bins) {
  std::vector<Workload> sums(bins.count());
  impl_->visit_locked([&](const Part& part) { part.history.add_to(sums, bins); });
  return sums;
}

Usage UsageTable::of(const Namespace& name) {
  Usage sum;
  impl_->visit_locked([&](const Part& part) {
    const auto found = part.collections.find(name.full());
    if (found != part.collections.end()) sum += *found->second;
  });
  return sum;
}

std::map<std::string, Usage> UsageTable::by_collection() {
  std::map<std::string, Usage> sums;
  impl_->visit_locked([&](const Part& part) {
    for (const auto& [name, usage] : part.collections) sums[name] += *usage;
  });
  return sums;
}

}  // namespace ostraca
