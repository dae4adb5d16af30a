// The members of RouterData that add up the shards' figures.

#include <algorithm>
#include <map>

#include "router/data_service.h"

namespace ostraca::router {
namespace {

// Counts and sizes. Other fields are alike on all shards, and the first shard's are reported.
constexpr std::string_view kSummedFields[] = {"collections",
                                              "views",
                                              "objects",
                                              "count",
                                              "numOrphanDocs",
                                              "size",
                                              "dataSize",
                                              "storageSize",
                                              "freeStorageSize",
                                              "indexes",
                                              "indexSize",
                                              "totalIndexSize",
                                              "totalSize",
                                              "indexFreeStorageSize",
                                              "totalFreeStorageSize",
                                              "fsUsedSize",
                                              "fsTotalSize"};

// As wide as the widest of the numbers.
Value sum_of(std::span<const DocumentView> parts, std::string_view name) {
  std::int64_t whole = 0;
  double real = 0;
  bool any_long = false;
  bool any_real = false;
  for (const DocumentView part : parts) {
    const Value value = part[name];
    if (!value.is_number()) continue;
    whole += value.to_long();
    real += value.to_double();
    any_long = any_long || value.type() == Type::kLong;
    any_real = any_real || !value.is_integer();
  }
  if (any_real) return real;
  return any_long ? Value(whole) : Value::narrowest(whole);
}

Value average_of(std::span<const DocumentView> parts, std::string_view name,
                 std::string_view count_name) {
  double bytes = 0;
  bool whole = true;
  for (const DocumentView part : parts) {
    const Value average = part[name];
    if (!average.is_number() || !part[count_name].is_number()) continue;
    bytes += average.to_double() * part[count_name].to_double();
    whole = whole && average.is_integer();
  }
  const Value average = bytes / std::max(sum_of(parts, count_name).to_double(), 1.0);
  return whole ? Value::narrowest(average.to_long()) : average;
}

// Of the numbers in an embedded document.
Document sum_section(std::span<const DocumentView> parts, std::string_view section) {
  std::vector<DocumentView> sections;
  for (const DocumentView part : parts) {
    sections.push_back(Fields(part, "collStats").document_or_empty(section));
  }
  Builder sums;
  for (const auto& [name, value] : sections.front()) {
    if (section == "timeseries" && name == "avgBucketSize") {
      sums.add(name, average_of(sections, name, "bucketCount"));
    } else {
      sums.add(name, value.is_number() ? sum_of(sections, name) : value);
    }
  }
  return sums.finish();
}

void add_totals(Builder& out, const std::vector<Document>& answers, std::string_view count_name) {
  if (answers.empty()) return;
  const std::vector<DocumentView> parts(answers.begin(), answers.end());
  for (const auto& [name, value] : parts.front()) {
    if (name == "indexSizes" || name == "timeseries") {
      out.add(name, sum_section(parts, name));
    } else if (std::ranges::find(kSummedFields, name) != std::end(kSummedFields)) {
      out.add(name, sum_of(parts, name));
    } else if (name != "avgObjSize") {
      out.add(name, value);
    }
  }
  // A shard with no documents may leave it out.
  if (parts.front().has(count_name))
    out.add("avgObjSize", average_of(parts, "avgObjSize", count_name));
}

Value count_chunks(RoutingCache& cache, const RoutingTable& table) {
  const std::optional<Uuid> uuid = table.uuid();
  if (!uuid) return 1;
  const Document count{
      {"count", "chunks"}, {"query", Document{{"uuid", *uuid}}}, {"$db", "config"}};
  return Value::narrowest(Fields(cache.config().run(count), "count").integer("n"));
}

struct DatabaseSizes {
  std::int64_t total = 0;
  bool empty = true;
  Builder by_shard;
};

}  // namespace

Document RouterData::collection_stats(Context& context, const Arguments& args) {
  const Namespace ns = args.collection();
  Routing routing(cache_, ns, IfNoDatabase::kReturnNull);
  const std::vector<Document> answers = relay_to_holders(routing, context, args);
  if (answers.empty()) {
    // Any node gives the zeros of a collection that does not exist.
    const Document zeros = relay(context, Errand::read(args.all(), {}).ask({&cache_.config()}));
    return Builder().add("sharded", false).add_all(zeros).finish();
  }
  const RoutingTable& table = *routing.table();
  Builder out;
  out.add("sharded", table.key() != nullptr);
  if (table.key() == nullptr) out.add("primary", table.any_owner().shard->name());
  add_totals(out, answers, "count");
  out.add("nchunks", count_chunks(cache_, table)).open_document("shards");
  for (std::size_t i = 0; i < answers.size(); ++i) {
    out.add(table.targets()[i].shard->name(), answers[i]);
  }
  return out.close().finish();
}

Document RouterData::database_stats(Context& context, const Arguments& args) {
  std::vector<Target> targets{{&cache_.config()}};
  if (!is_internal_database(args.database())) targets = cache_.fetch_shards();
  const std::vector<Document> answers =
      relay_all(context, Errand::read(args.all(), context.read_preference).ask_all(targets));
  Builder out;
  out.add("raw", by_address(targets, answers));
  add_totals(out, answers, "objects");
  return out.finish();
}

std::vector<Document> RouterData::list_databases(Context& context) {
  const std::vector<Target> targets = every_replica_set(cache_);
  const Document command{{"listDatabases", 1}, {"$db", "admin"}};
  const std::vector<Document> answers =
      relay_all(context, Errand::read(command, context.read_preference).ask_all(targets));

  std::map<std::string_view, DatabaseSizes> by_name{{"admin", {}}, {"config", {}}};
  for (std::size_t i = 0; i < answers.size(); ++i) {
    const bool from_config = targets[i].shard == &cache_.config();
    for (const DocumentView listed : Fields(answers[i], "listDatabases").documents("databases")) {
      const Fields entry(listed, "databases");
      const std::string_view name = entry.string("name");
      if (name == "local" || is_internal_database(name) != from_config) continue;
      DatabaseSizes& sizes = by_name[name];
      sizes.total += entry.integer("sizeOnDisk");
      sizes.empty = sizes.empty && entry.flag("empty");
      sizes.by_shard.add(targets[i].shard->name(), entry.integer("sizeOnDisk"));
    }
  }
  std::vector<Document> databases;
  for (auto& [name, sizes] : by_name) {
    databases.push_back({{"name", name},
                         {"sizeOnDisk", sizes.total},
                         {"empty", sizes.empty},
                         {"shards", sizes.by_shard.finish_view()}});
  }
  return databases;
}

}  // namespace ostraca::router
