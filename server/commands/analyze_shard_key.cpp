#include "server/commands/analyze_shard_key.h"

#include <algorithm>
#include <cmath>

#include "proto/key.h"
#include "server/cluster/key_statistics.h"
#include "server/cluster/routing_cache.h"
#include "server/commands/query.h"
#include "server/server.h"

namespace ostraca {
namespace {

using cluster::KeyStatistics;
using cluster::RoutingCache;
using cluster::ShardKey;

constexpr std::int64_t kMostCommonValues = 5;
constexpr std::int64_t kMaxSampledDocuments = 1'000'000;
constexpr std::size_t kMaxShownValueBytes = 1 << 20;
constexpr double kMonotonicCorrelation = 0.7;
constexpr double kCorrelationPrecision = 1e10;
constexpr ErrorCode kEmptySample{7826505};

struct Request {
  explicit Request(const Arguments& args);

  std::int64_t sample_of(std::int64_t documents) const {
    const auto share = std::llround(rate.value_or(1) * static_cast<double>(documents));
    return std::min<std::int64_t>(size.value_or(share), kMaxSampledDocuments);
  }

  Namespace ns;
  ShardKey key;
  bool wants_characteristics;
  bool wants_distribution;
  std::optional<std::int64_t> size;
  std::optional<double> rate;
};

Request::Request(const Arguments& args)
    : ns(Namespace::parse(args.string(args.name()))),
      key(args.document("key")),
      wants_characteristics(args.strict_bool("keyCharacteristics", true)),
      wants_distribution(args.strict_bool("readWriteDistribution", true)),
      size(args.optional_integer("sampleSize")) {
  if (args.has("sampleRate")) rate = args["sampleRate"].to_double();
  if (size && *size <= 0) fail(ErrorCode::kBadValue, "sampleSize must be above 0");
  if (rate && !(*rate > 0 && *rate <= 1)) {
    fail(ErrorCode::kBadValue, "sampleRate must be above 0 and at most 1");
  }
  if (size && rate) fail(ErrorCode::kInvalidOptions, "Give sampleSize or sampleRate, not both");
  if (size && *size < kMostCommonValues) {
    fail(ErrorCode::kInvalidOptions, "sampleSize must be at least {}", kMostCommonValues);
  }
  if (!wants_characteristics && !wants_distribution) {
    fail(ErrorCode::kInvalidOptions, "At least one kind of metric must be asked for");
  }
}

DataService& data_of(Context& context) { return context.server.node().data(); }

void require_shardable(Context& context, const Namespace& ns) {
  if (is_internal_database(ns.database()) || ns.collection().starts_with("system.")) {
    fail(ErrorCode::kIllegalOperation, "{} is internal, and has no shard key", ns.full());
  }
  const Document command{{"listCollections", 1},
                         {"filter", Document{{"name", ns.collection()}}},
                         {"$db", ns.database()}};
  for (const Document& entry :
       data_of(context).list_collections(context, Arguments(command, ns.database()))) {
    if (!entry["name"].identical(ns.collection())) continue;
    if (entry["type"].identical("collection")) return;
    if (entry["type"].identical("timeseries")) {
      fail(ErrorCode::kIllegalOperation, "{} is a time-series collection", ns.full());
    }
    fail(ErrorCode::kCommandNotSupportedOnView, "{} is a view", ns.full());
  }
  fail(ErrorCode::kNamespaceNotFound, "ns does not exist: {}", ns.full());
}

bool has_unique_index(Context& context, const Request& request) {
  const Namespace& ns = request.ns;
  const Document command{{"listIndexes", ns.collection()}, {"$db", ns.database()}};
  const auto is_on_key = [&](const Document& index) {
    const bool is_unique = index["unique"].truthy() || index["name"].identical("_id_");
    if (!is_unique || index["sparse"].truthy() || index.has("partialFilterExpression"))
      return false;
    return std::ranges::equal(index["key"].as_document(), request.key.pattern(), {}, &Element::name,
                              &Element::name);
  };
  return std::ranges::any_of(
      data_of(context).list_indexes(context, Arguments(command, ns.database())), is_on_key);
}

// The values of a key's fields, as the document {"0": ..., "1": ...}.
Document values_expression(const ShardKey& key) {
  Builder fields;
  for (const query::FieldPath& path : key.paths()) {
    fields.push(Document{{"$ifNull", Array{fmt::format("${}", path.dotted()), Value::null()}}});
  }
  return fields.finish();
}

// Turns those back into the fields of the pattern.
Document name_values(const ShardKey& key, DocumentView values) {
  Builder named;
  auto value = values.begin();
  for (const query::FieldPath& path : key.paths()) {
    if (value->value.is_array()) {
      fail(ErrorCode::kBadValue, "The shard key's field '{}' holds an array", path.dotted());
    }
    named.add(path.dotted(), value->value);
    ++value;
  }
  return named.finish();
}

// As ShardKey::key_of() would give for their document.
std::string encode_values(const ShardKey& key, DocumentView values) {
  std::string encoded;
  std::size_t field = 0;
  for (const auto& [position, value] : values) {
    append_key(encoded, field++ == key.hashed_field() ? hash_for_index(value) : value);
  }
  return encoded;
}

// `table` is null unless the collection is sharded.
std::uint32_t shard_of(const cluster::RoutingTable* table, DocumentView row) {
  if (table == nullptr) return 0;
  const std::string key = encode_values(*table->key(), row["placed"].as_document());
  return static_cast<std::uint32_t>(&table->owner_of(key) - table->targets().data());
}

Document sample_command(const Request& request, const cluster::RoutingTable* table,
                        std::int64_t size) {
  Builder fields;
  fields.add("_id", 0).add("record", Document{{"$meta", "recordId"}});
  fields.add("key", values_expression(request.key));
  if (table != nullptr) fields.add("placed", values_expression(*table->key()));
  return {{"aggregate", request.ns.collection()},
          {"pipeline", Array{Document{{"$project", fields.finish_view()}},
                             Document{{"$sample", Document{{"size", size}}}}}},
          {"cursor", DocumentView()},
          {"allowDiskUse", true},
          {"$db", request.ns.database()}};
}

// The rows come in random order, so those that fit in memory are a fair sample too.
KeyStatistics take_sample(Context& context, const Request& request,
                          const cluster::RoutingTable* table, std::int64_t size) {
  KeyStatistics sample;
  if (size == 0) return sample;
  const Document command = sample_command(request, table, size);
  const auto query = Query::parse(context, Arguments(command, request.ns.database()));
  data_of(context).open(context, *query);
  query::RowReader rows(*query->source);
  for (const query::Row* row = nullptr; (row = rows.peek()) != nullptr; rows.pop()) {
    net::cooperate();
    const DocumentView values = row->document["key"].as_document();
    const Document named = name_values(request.key, values);
    std::optional<KeyStatistics::Place> place;
    if (const Value record = row->document["record"]; record.is_integer()) {
      place = {shard_of(table, row->document), record.as_long()};
    }
    sample.add(encode_values(request.key, values), named, place);
    if (sample.used_bytes() > query->environment.memory_budget_bytes) break;
  }
  return sample;
}

Document describe_monotonicity(const ShardKey& key, const KeyStatistics& sample) {
  std::optional<double> correlation = 0;
  if (key.hashed_field() != 0) net::run_blocking([&] { correlation = sample.correlation(); });
  if (!correlation) return {{"type", "unknown"}};
  return {
      {"recordIdCorrelationCoefficient",
       std::round(*correlation * kCorrelationPrecision) / kCorrelationPrecision},
      {"type", std::abs(*correlation) >= kMonotonicCorrelation ? "monotonic" : "not monotonic"}};
}

// Five whole values might not fit in a reply.
Document abridge(DocumentView value) {
  if (value.byte_size() <= kMaxShownValueBytes) return Document(value);
  Builder out;
  for (const auto& [name, field] : value) {
    out.open_document(name).add("type", type_name(field.type())).add("value", "truncated");
    out.add("sizeBytes", static_cast<std::int32_t>(field.encoded_size())).close();
  }
  return out.finish();
}

Document describe_key(RoutingCache* cache, Context& context, const Request& request) {
  const Namespace& ns = request.ns;
  const Document command{{"collStats", ns.collection()}, {"$db", ns.database()}};
  const Document stats =
      data_of(context).collection_stats(context, Arguments(command, ns.database()));
  const std::int64_t documents = stats["count"].to_long();
  if (documents == 0) fail(ErrorCode::kIllegalOperation, "{} is empty", ns.full());

  RoutingCache::Table table;
  if (cache != nullptr) {
    table = cache->find(ns.database(), ns.collection(), cluster::IfNoDatabase::kReturnNull);
  }
  if (table != nullptr && table->key() == nullptr) table = nullptr;
  const KeyStatistics sample =
      take_sample(context, request, table.get(), request.sample_of(documents));
  if (sample.size() == 0) fail(kEmptySample, "The sample of {} has no documents", ns.full());

  Builder out;
  out.add("numDocsTotal", documents).add("avgDocSizeBytes", stats["size"].to_long() / documents);
  out.add("numDocsSampled", sample.size()).add("isUnique", has_unique_index(context, request));
  out.add("numDistinctValues", sample.distinct()).open_array("mostCommonValues");
  for (const auto& [value, count] : sample.most_common(kMostCommonValues)) {
    out.push(Document{{"value", abridge(value)}, {"frequency", count}});
  }
  return out.close().add("monotonicity", describe_monotonicity(request.key, sample)).finish();
}

Document no_samples(std::initializer_list<std::string_view> kinds) {
  Builder out;
  out.open_document("sampleSize").add("total", std::int64_t{0});
  for (const std::string_view kind : kinds) out.add(kind, std::int64_t{0});
  return out.close().finish();
}

Document analyze(RoutingCache* cache, Context& context, const Arguments& args) {
  const Request request(args);
  require_shardable(context, request.ns);
  Builder out;
  if (request.wants_characteristics) {
    out.add("keyCharacteristics", describe_key(cache, context, request));
  }
  // Only configureQueryAnalyzer makes a server sample queries, and that command is refused.
  if (request.wants_distribution) {
    out.add("readDistribution", no_samples({"find", "aggregate", "count", "distinct"}));
    out.add("writeDistribution", no_samples({"update", "delete", "findAndModify"}));
  }
  return out.finish();
}

constexpr Field kFields[] = {{"key", FieldType::kDocument, true},
                             {"keyCharacteristics", FieldType::kStrictBool},
                             {"readWriteDistribution", FieldType::kStrictBool},
                             {"sampleSize", FieldType::kNumber},
                             {"sampleRate", FieldType::kNumber}};

}  // namespace

void add_analyze_shard_key(Server& server, RoutingCache* cache) {
  server.commands().add({.name = "analyzeShardKey",
                         .help = "Measures how well a key would spread a collection.",
                         .privilege = {Action::kAnalyzeShardKey, Scope::kNamespace},
                         .access = Access::kRead,
                         .fields = kFields,
                         .run = [cache](Context& context, const Arguments& args) {
                           return analyze(cache, context, args);
                         }});
}

}  // namespace ostraca
