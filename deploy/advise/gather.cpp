#include "deploy/advise/gather.h"

#include <algorithm>

#include "deploy/advise/shell_text.h"
#include "deploy/advise/wording.h"
#include "deploy/advise/workload.h"
#include "proto/error.h"
#include "proto/fields.h"
#include "proto/namespace.h"
#include "server/cluster/key_statistics.h"
#include "server/cluster/shard_key.h"

namespace ostraca::deploy::advise {
namespace {

constexpr std::int32_t kCommandMillis = 60'000;
constexpr std::int64_t kProfileEntries = 20'000;
constexpr std::int64_t kSampledBytes = std::int64_t{32} << 20;
constexpr std::int64_t kLeastSample = 2;
// The largest documents are sought among this many, or this many bytes of them.
constexpr std::int64_t kWeighedDocuments = 50'000;
constexpr std::int64_t kWeighedBytes = std::int64_t{128} << 20;
constexpr std::int32_t kLargestDocuments = 3;
constexpr std::int64_t kLeastCorrelated = 100;
constexpr std::int32_t kSampledKeys = 10'000;
// Ostraca reads the whole collection for that sample.
constexpr std::int64_t kAnalyzedBytes = std::int64_t{1} << 30;

class Gatherer {
 public:
  Gatherer(Client& client, std::string_view name, const Bounds& bounds, std::vector<Gap>& gaps)
      : client_(client), bounds_(bounds), gaps_(gaps), database_{.name = std::string(name)} {}

  Database run() &&;

 private:
  // Returns whether the step succeeded.
  bool attempt(std::string_view collection, std::string_view what, FunctionRef<void()> step);
  void add_gap(std::string_view collection, std::string_view what, std::string why,
               std::string command = {});
  Cursor query(std::string_view database, DocumentView command);
  Cursor aggregate(const Collection& collection, const Array& pipeline);

  void read_names();
  void read_profiler_setting();
  void read_profile();
  void read_shard_keys();
  void examine(Collection& collection);
  void read_indexes(Collection& collection);
  void read_sizes(Collection& collection);
  void read_index_usage(Collection& collection);
  void for_each_sampled(const Collection& collection, FunctionRef<void(DocumentView)> visit);
  void read_sample(Collection& collection);
  void read_largest(Collection& collection);
  void analyze_key(Collection& collection);

  Client& client_;
  const Bounds& bounds_;
  std::vector<Gap>& gaps_;
  Database database_;
};

Document bounded(DocumentView command) {
  return Builder()
      .add_all(command)
      .add("maxTimeMS", kCommandMillis)
      .add("comment", kOwnComment)
      .finish();
}

std::int64_t count_in(Value value) { return value.is_number() ? value.to_long() : 0; }

// An ObjectId's seconds and then its counter, without the random bytes between them.
std::int64_t creation_order(std::string_view id) {
  std::int64_t order = 0;
  for (const std::size_t at : {0, 1, 2, 3, 9, 10, 11})
    order = order << 8 | static_cast<unsigned char>(id[at]);
  return order;
}

// How many documents fit in both limits.
std::int64_t affordable(const Collection& collection, std::int64_t documents, std::int64_t bytes) {
  const std::int64_t each = collection.bytes / std::max<std::int64_t>(collection.documents, 1);
  return std::min(documents, std::max(bytes / std::max<std::int64_t>(each, 1), kLeastSample));
}

bool Gatherer::attempt(std::string_view collection, std::string_view what,
                       FunctionRef<void()> step) {
  try {
    step();
    return true;
  } catch (const Error& error) {
    if (is_network_error(error.code())) throw;
    const bool forbidden = error.code() == ErrorCode::kUnauthorized;
    add_gap(collection, what,
            fmt::format("{}: {}", forbidden ? "The login lacks a privilege" : "The server answered",
                        error.what()));
    return false;
  }
}

void Gatherer::add_gap(std::string_view collection, std::string_view what, std::string why,
                       std::string command) {
  gaps_.push_back({database_.name, std::string(collection), std::string(what), std::move(why),
                   std::move(command)});
}

Cursor Gatherer::query(std::string_view database, DocumentView command) {
  return client_.query(database, bounded(command));
}

Cursor Gatherer::aggregate(const Collection& collection, const Array& pipeline) {
  return query(
      database_.name,
      Document{{"aggregate", collection.name}, {"pipeline", pipeline}, {"cursor", DocumentView()}});
}

void Gatherer::read_names() {
  query(database_.name, Document{{"listCollections", 1}}).for_each([&](DocumentView entry) {
    const std::string name(Fields(entry, "listCollections").string("name"));
    Document options(fields_of(entry["options"]));
    if (name.starts_with("system.")) return;
    if (options.has("viewOn")) {
      database_.views.emplace(name, std::move(options));
    } else {
      database_.collections.emplace(name, Collection{name, std::move(options)});
    }
  });
}

void Gatherer::read_profiler_setting() {
  if (client_.is_router() && !database_.is_ostraca) {
    return add_gap({}, "queries",
                   "MongoDB's routers have no profiler. Turn it on at each shard's primary, and "
                   "run the advisor there as well");
  }
  const Document setting = client_.insist(database_.name, Document{{"profile", -1}});
  const std::string profile_all = call(database_handle(database_.name), "setProfilingLevel", {2});
  if (count_in(setting["was"]) == 0) {
    add_gap({}, "current queries",
            "The profiler is off. Turn it on for some minutes of ordinary work, and ask again",
            profile_all);
  } else if (count_in(setting["was"]) == 1 && setting.has("filter")) {
    add_gap({}, "some queries", "The profiler keeps only those that match its filter", profile_all);
  } else if (count_in(setting["was"]) == 1 && count_in(setting["slowms"]) > 0) {
    add_gap(
        {}, "fast queries",
        fmt::format("The profiler keeps only those that take {} ms", setting["slowms"].to_long()),
        profile_all);
  }
}

void Gatherer::read_profile() {
  const std::size_t gaps_before = gaps_.size();
  attempt({}, "the profiler's setting", [&] { read_profiler_setting(); });
  const Document command{{"find", "system.profile"},
                         {"sort", Document{{"$natural", -1}}},
                         {"projection", Document{{"execStats", 0}, {"locks", 0}}},
                         {"limit", kProfileEntries}};
  std::int64_t requests = 0;
  std::int64_t cut = 0;
  query(database_.name, command).for_each([&](DocumentView entry) {
    requests += add_profile_entry(database_, entry) ? 1 : 0;
    cut += fields_of(entry["command"]).has("$truncated") ? 1 : 0;
  });
  if (requests == 0 && gaps_.size() == gaps_before) {
    add_gap({}, "queries", "The profiler is on, but has seen none");
  }
  if (cut > 0) add_gap({}, "long commands", fmt::format("The profiler has cut {} short", cut));
}

void Gatherer::read_shard_keys() {
  // '/' follows '.'.
  const Document names{{"$gt", database_.name + '.'}, {"$lt", database_.name + '/'}};
  const Document command{{"find", "collections"}, {"filter", Document{{"_id", names}}}};
  query("config", command).for_each([&](DocumentView entry) {
    const auto found =
        database_.collections.find(entry["_id"].bytes().substr(database_.name.size() + 1));
    if (found == database_.collections.end() || entry["unsplittable"].truthy()) return;
    if (!found->second.is_time_series())
      found->second.sharding = {Document(fields_of(entry["key"]))};
  });
}

void Gatherer::read_indexes(Collection& collection) {
  const Document command{{"listIndexes", collection.name}};
  query(database_.name, command).for_each([&](DocumentView spec) {
    if (!fields_of(spec["key"]).empty()) collection.indexes.push_back({Document(spec)});
  });
}

void Gatherer::read_sizes(Collection& collection) {
  const Document stats =
      client_.insist(database_.name, bounded(Document{{"collStats", collection.name}}));
  collection.documents = count_in(stats["count"]);
  collection.bytes = count_in(stats["size"]);
  for (Index& index : collection.indexes) {
    index.bytes = count_in(fields_of(stats["indexSizes"])[index.name()]);
  }
  if (!collection.sharding) return;
  collection.sharding->shards = static_cast<std::int64_t>(fields_of(stats["shards"]).count());
}

void Gatherer::read_index_usage(Collection& collection) {
  const Array pipeline{Document{{"$indexStats", DocumentView()}}};
  aggregate(collection, pipeline).for_each([&](DocumentView row) {
    const auto index = std::ranges::find(collection.indexes, row["name"].bytes(), &Index::name);
    if (index == collection.indexes.end() || row["building"].truthy()) return;
    const Fields accesses(fields_of(row["accesses"]), "accesses");
    Index::Usage usage = index->usage.value_or(Index::Usage());
    usage.operations += accesses.integer("ops");
    usage.since = std::max(usage.since, accesses.required("since", Type::kDate).as_date());
    index->usage = usage;
  });
}

// A random sample of a large collection may cost a scan on Ostraca, so its two ends are read.
void Gatherer::for_each_sampled(const Collection& collection,
                                FunctionRef<void(DocumentView)> visit) {
  const std::int64_t size = affordable(collection, bounds_.sampled_documents, kSampledBytes);
  if (!database_.is_ostraca ||
      collection.documents <= affordable(collection, kWeighedDocuments, kWeighedBytes)) {
    const Array pipeline{Document{{"$sample", Document{{"size", size}}}}};
    return aggregate(collection, pipeline).for_each(visit);
  }
  for (const std::int32_t direction : {1, -1}) {
    const Document command{{"find", collection.name},
                           {"sort", Document{{"$natural", direction}}},
                           {"limit", (size + 1) / 2}};
    query(database_.name, command).for_each(visit);
  }
}

void Gatherer::read_sample(Collection& collection) {
  std::optional<cluster::ShardKey> key;
  if (collection.sharding) key.emplace(collection.sharding->key);
  cluster::KeyStatistics ages;
  for_each_sampled(collection, [&](DocumentView document) {
    collection.sample.add(document);
    if (!key || document["_id"].type() != Type::kObjectId) return;
    ages.add(key->key_of(document), {}, {{.record = creation_order(document["_id"].bytes())}});
  });
  if (key && ages.size() >= std::max(collection.sample.size(), kLeastCorrelated)) {
    collection.sharding->age_correlation = ages.correlation();
  }
}

// A sample would miss the one document that has outgrown the others.
void Gatherer::read_largest(Collection& collection) {
  const Document weighed{{"size", Document{{"$bsonSize", "$$ROOT"}}}, {"document", "$$ROOT"}};
  const Array pipeline{
      Document{{"$limit", affordable(collection, kWeighedDocuments, kWeighedBytes)}},
      Document{{"$project", weighed}}, Document{{"$sort", Document{{"size", -1}}}},
      Document{{"$limit", kLargestDocuments}}, Document{{"$replaceWith", "$document"}}};
  aggregate(collection, pipeline).for_each([&](DocumentView row) { collection.sample.add(row); });
}

void Gatherer::analyze_key(Collection& collection) {
  const Document command{{"analyzeShardKey", database_.name + '.' + collection.name},
                         {"key", collection.sharding->key},
                         {"readWriteDistribution", false},
                         {"sampleSize", kSampledKeys}};
  if (database_.is_ostraca && collection.bytes > kAnalyzedBytes) {
    return add_gap(collection.name, "the shard key's values",
                   fmt::format("A sample of them would read all {}", size_text(collection.bytes)),
                   call("db", "adminCommand", {command}));
  }
  const Document reply = client_.insist("admin", bounded(command));
  collection.sharding->characteristics = Document(fields_of(reply["keyCharacteristics"]));
}

void Gatherer::examine(Collection& collection) {
  // Its documents and indexes are the server's to arrange; only its queries can be amiss.
  if (collection.is_time_series()) return;
  const std::string_view name = collection.name;
  attempt(name, "indexes", [&] { read_indexes(collection); });
  attempt(name, "sizes", [&] { read_sizes(collection); });
  if (collection.indexes.size() > 1) {
    attempt(name, "the use of indexes", [&] { read_index_usage(collection); });
  }
  const bool sampled = attempt(name, "documents", [&] { read_sample(collection); });
  if (sampled && collection.sample.size() < collection.documents) {
    attempt(name, "the largest documents", [&] { read_largest(collection); });
  }
  collection.documents = std::max(collection.documents, collection.sample.size());
  if (collection.sharding && collection.documents > 0) {
    attempt(name, "the shard key", [&] { analyze_key(collection); });
  }
}

Database Gatherer::run() && {
  database_.is_ostraca = client_.insist("admin", Document{{"buildInfo", 1}}).has("ostracaVersion");
  const Value now = client_.insist("admin", Document{{"hello", 1}})["localTime"];
  database_.now = now.type() == Type::kDate ? now.as_date() : Date::now();
  if (!attempt({}, "collections", [&] { read_names(); })) return std::move(database_);
  if (database_.collections.empty()) {
    add_gap({}, "collections", "The database has none");
    return std::move(database_);
  }
  // First, or the advisor's own commands would push entries out.
  attempt({}, "queries", [&] { read_profile(); });
  if (client_.is_router()) attempt({}, "shard keys", [&] { read_shard_keys(); });

  std::vector<Collection*> busiest;
  for (auto& [name, collection] : database_.collections) busiest.push_back(&collection);
  std::ranges::sort(busiest, [](const Collection* left, const Collection* right) {
    if (left->requests.size() == right->requests.size()) return left->name < right->name;
    return left->requests.size() > right->requests.size();
  });
  if (std::ssize(busiest) > bounds_.collections) {
    add_gap({}, "some collections",
            fmt::format("Only the {} busiest of {} were read; --collections raises that",
                        bounds_.collections, busiest.size()));
    busiest.resize(static_cast<std::size_t>(bounds_.collections));
  }
  for (Collection* collection : busiest) examine(*collection);
  return std::move(database_);
}

}  // namespace

std::vector<std::string> list_databases(Client& client) {
  const Document reply = client.insist("admin", Document{{"listDatabases", 1}, {"nameOnly", true}});
  std::vector<std::string> names;
  for (const DocumentView entry : Fields(reply, "listDatabases").documents("databases")) {
    const std::string_view name = entry["name"].bytes();
    if (!is_internal_database(name)) names.emplace_back(name);
  }
  return names;
}

Database gather(Client& client, std::string_view name, const Bounds& bounds,
                std::vector<Gap>& gaps) {
  return Gatherer(client, name, bounds, gaps).run();
}

}  // namespace ostraca::deploy::advise
