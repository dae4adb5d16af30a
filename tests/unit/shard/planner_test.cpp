#include <fmt/core.h>

#include <array>
#include <catch2/catch_test_macros.hpp>
#include <random>
#include <set>

#include "server/cluster/shard_key.h"
#include "server/query/collation.h"
#include "server/query/pipeline/projection.h"
#include "server/query/pipeline/sort_pattern.h"
#include "shard/planner/scan_source.h"
#include "tests/unit/shard/indexed_collection.h"

namespace ostraca::test {
namespace {

constexpr std::string_view kScalars[] = {"0",
                                         "1",
                                         "1.0",
                                         "2",
                                         "2.5",
                                         "3",
                                         "-1",
                                         "4",
                                         "5",
                                         "6",
                                         R"({"$numberLong": "2"})",
                                         "null",
                                         "true",
                                         R"("")",
                                         R"("a")",
                                         R"("ab")",
                                         R"("b")",
                                         R"("A")",
                                         R"({})",
                                         R"({"x.y": 1})",
                                         R"({"$numberDecimal": "2.50"})",
                                         "-0.0",
                                         R"({"x": 1})",
                                         R"({"$numberDouble": "NaN"})",
                                         R"({"$minKey": 1})",
                                         R"({"$maxKey": 1})",
                                         R"({"$date": {"$numberLong": "5"}})"};
constexpr std::string_view kPaths[] = {"a", "b", "c", "m", "o.x", "o.y", "_id", "p.x", "p.y"};
// Only filters use these.
constexpr std::string_view kOddPaths[] = {"o", "p", "m.0", "o.0.x", "m.x", "a.x"};
constexpr std::string_view kComparisons[] = {"$eq", "$eq", "$ne", "$gt", "$gte", "$lt", "$lte"};
// "a", "b", "c" and "p" never hold arrays; "m" and "o" may.
constexpr std::string_view kIndexes[] = {
    R"({"key": {"a": 1}, "name": "a"})",
    R"({"key": {"a": 1, "b": -1, "c": 1}, "name": "abc"})",
    R"({"key": {"b": -1, "m": 1}, "name": "bm"})",
    R"({"key": {"m": -1, "c": 1}, "name": "mc"})",
    R"({"key": {"o.x": 1, "o.y": -1}, "name": "oxy"})",
    R"({"key": {"c": "hashed", "a": 1}, "name": "hashed"})",
    R"({"key": {"c": -1, "_id": 1}, "name": "unique", "unique": true})",
    R"({"key": {"b": 1}, "name": "sparse_b", "sparse": true})",
    R"({"key": {"o.y": 1}, "name": "sparse_oy", "sparse": true})",
    R"({"key": {"b": 1, "c": 1}, "name": "partial", "partialFilterExpression": {"a": {"$gte": 1}}})",
    R"({"key": {"m": 1}, "name": "partial_or",
        "partialFilterExpression": {"$or": [{"m": {"$in": [0, 1]}}, {"o.x": {"$exists": true}}]}})",
    R"({"key": {"c": 1, "b": 1}, "name": "collated", "collation": {"locale": "en", "strength": 1}})",
    R"({"key": {"c": -1}, "name": "hidden", "hidden": true})",
    R"({"key": {"p.y": 1, "a": 1, "p.x": -1}, "name": "dotted"})",
    R"({"key": {"$**": 1}, "name": "wild", "wildcardProjection": {"o.y": 0}})",
    R"({"key": {"c": 1, "o.$**": -1, "a": 1}, "name": "wild_compound"})"};
constexpr std::string_view kHints[] = {"_id_", "a",      "abc",    "bm",       "mc",
                                       "oxy",  "hashed", "unique", "collated", "dotted"};

// Makes JSON text.
class Generator {
 public:
  explicit Generator(unsigned seed) : random_(seed) {}

  int below(std::size_t limit) { return static_cast<int>(random_() % limit); }
  std::string pick(std::span<const std::string_view> choices) {
    return std::string(choices[below(choices.size())]);
  }

  std::string document(int id) {
    std::string fields = fmt::format(R"("_id": {})", id);
    std::array names{"a", "b", "c"};
    std::ranges::rotate(names, names.begin() + below(names.size()));
    for (const char* name : names) fields += sometimes(name, scalar());
    fields += sometimes("p", embedded());
    fields += sometimes("m", below(2) == 0 ? scalar() : list([&] { return operand(); }));
    fields += sometimes("o", below(2) == 0 ? embedded() : list([&] { return embedded(); }));
    return "{" + fields + "}";
  }

  std::string filter(int depth = 0) {
    return R"({"$and": [)" + conjunct(depth) + (below(3) == 0 ? "" : "," + conjunct(depth)) +
           (below(3) == 0 ? "," + conjunct(depth) : "") + "]}";
  }

  std::string sort() {
    std::set<std::string> used;
    std::string fields;
    for (int count = below(4); count > 0; --count) {
      const std::string path = pick(kPaths);
      // Two arrays cannot be in one sort.
      if (!used.insert(path == "m" || path.starts_with("o.") ? "array" : path).second) continue;
      fields += fmt::format(R"({}"{}": {})", fields.empty() ? "" : ",", path, 1 - 2 * below(2));
    }
    return "{" + fields + "}";
  }

 private:
  std::string scalar() {
    return pick(std::span(kScalars).first(below(2) == 0 ? 4 : std::size(kScalars)));
  }
  std::string operand() {
    return below(8) == 0 ? list([&] { return scalar(); }) : scalar();
  }
  std::string embedded() {
    if (below(8) == 0) return scalar();
    return R"({"z": 0)" + sometimes("x", scalar()) + sometimes("y", scalar()) + "}";
  }
  std::string sometimes(std::string_view name, const std::string& value) {
    return below(6) == 0 ? "" : fmt::format(R"(, "{}": {})", name, value);
  }
  std::string list(FunctionRef<std::string()> element) {
    std::string elements;
    for (int count = below(4); count > 0; --count) {
      elements += (elements.empty() ? "" : ",") + element();
    }
    return "[" + elements + "]";
  }

  std::string comparison() {
    const std::string name = pick(kComparisons);
    return fmt::format(R"("{}": {})", name, operand());
  }
  std::string condition() {
    switch (below(12)) {
      case 0:
      case 1: return R"("$in": )" + list([&] { return operand(); });
      case 2: return R"("$nin": )" + list([&] { return operand(); });
      case 3: return below(2) == 0 ? R"("$exists": true)" : R"("$exists": false)";
      case 4: return R"("$not": {)" + comparison() + "}";
      case 5: return R"("$elemMatch": {)" + comparison() + "}";
      case 6: return R"("$gte": )" + scalar() + R"(, "$lt": )" + scalar();
      default: return comparison();
    }
  }
  std::string conjunct(int depth) {
    if (depth == 0 && below(6) == 0) return R"({"$or": [)" + filter(1) + "," + filter(1) + "]}";
    const std::string path = below(10) == 0 ? pick(kOddPaths) : pick(kPaths);
    return fmt::format(R"({{"{}": {{{}}}}})", path, condition());
  }

  std::mt19937 random_;
};

struct Search {
  Search(const std::string& filter_json, const std::string& sort_json = "{}",
         const Collator* collator = nullptr)
      : environment{.collator = collator},
        filter_spec(parse_json(filter_json)),
        sort_spec(parse_json(sort_json)) {
    request.filter = std::make_shared<query::Filter>(query::parse_filter(filter_spec, environment));
    request.needed = query::NeededFields::everything();
    if (!sort_spec.empty())
      request.sort = std::make_shared<query::SortPattern>(sort_spec, collator);
    request.wants_sort_keys = request.sort != nullptr;
  }

  std::string sort_key(DocumentView document) const {
    std::string key;
    if (request.sort) request.sort->append_key(key, document);
    return key;
  }

  query::Environment environment;
  Document filter_spec;
  Document sort_spec;
  query::ScanRequest request;
};

// Sort keys and documents, in the order in which they came.
using Rows = std::vector<std::pair<std::string, std::string>>;

Rows run_query(const shard::ReadScope& scope, const Search& search) {
  Rows rows;
  const auto source = shard::open_scan(scope, search.request, search.environment);
  query::for_each_row(*source, [&](const query::Row& row) {
    rows.emplace_back(row.sort_key, row.document.bytes());
  });
  return rows;
}

Rows run_record_search(const shard::ReadScope& scope, const Search& search) {
  Rows rows;
  const query::ScanRequest& request = search.request;
  shard::RecordStream records =
      shard::find_records(scope.view.snapshot, scope.view.entry.collection,
                          {*request.filter, request.sort.get(), request.hint, scope.ownership,
                           request.limit, search.environment.collator});
  for (auto batch = records.next(7); !batch.empty(); batch = records.next(7)) {
    for (const shard::Record& record : batch) {
      rows.emplace_back(search.sort_key(record.document), record.document.bytes());
    }
  }
  return rows;
}

// Ties may come in any order, and a limit may cut among them.
bool is_right(Rows rows, const Rows& all_sorted, std::optional<std::int64_t> limit) {
  if (std::ssize(rows) != std::min(std::ssize(all_sorted), limit.value_or(INT64_MAX))) return false;
  for (std::size_t i = 0; i < rows.size(); ++i) {
    if (rows[i].first != all_sorted[i].first) return false;
  }
  std::ranges::sort(rows);
  return std::ranges::includes(all_sorted, rows);
}

shard::Ownership ids_below(int limit) {
  auto key = std::make_shared<cluster::ShardKey>(Document{{"_id", 1}});
  const cluster::KeyRange range = key->range_of(key->global_min(), Document{{"_id", limit}});
  return {key, std::make_shared<cluster::KeyRanges>(range)};
}

std::vector<Document> fill(IndexedCollection& c, Generator& generator, int count) {
  std::vector<Document> documents;
  for (int id = 0; id < count; ++id) documents.push_back(parse_json(generator.document(id)));
  // Some indexes are kept by the inserts, and the others are built from the records.
  for (std::size_t i = 0; i < std::size(kIndexes); i += 2) c.create_index(kIndexes[i]);
  c.insert(documents);
  for (std::size_t i = 1; i < std::size(kIndexes); i += 2) c.create_index(kIndexes[i]);
  for (int id = count - 1; id >= 0; id -= 1 + generator.below(12)) {
    documents[id] = generator.below(3) == 0 ? Document() : parse_json(generator.document(id));
    c.change(id, documents[id]);
  }
  std::erase_if(documents, [](const Document& document) { return document.empty(); });
  return documents;
}

// Whatever is made from keys must project to the very bytes that the document does.
void check_projected(const shard::ReadScope& scope, Generator& generator, Search& search,
                     Rows expected) {
  const std::string first = generator.pick(kPaths);
  const std::string second = generator.pick(kPaths);
  CAPTURE(first, second);
  Builder spec;
  for (const std::string& path : std::set{first, second}) spec.add(path, 1);
  if (first != "_id" && second != "_id") spec.add("_id", 0);
  const auto projection = query::Projection::for_project(spec.finish_view(), search.environment);
  const auto project = [&projection](Rows rows) {
    Arena scratch;
    for (auto& [key, bytes] : rows) {
      Builder out;
      projection.apply(DocumentView(bytes.data()), out, scratch);
      bytes = out.finish_view().bytes();
    }
    return rows;
  };
  projection.trace_needs(search.request.needed);
  Rows all = project(expected);
  std::ranges::sort(all);
  CHECK(is_right(project(run_query(scope, search)), all, search.request.limit));

  // A distinct scan may leave out rows, but no value.
  const auto values = [&](const Rows& rows) {
    std::set<std::string> seen;
    for (const auto& [key, bytes] : rows) {
      query::FieldPath(first).any_value(
          DocumentView(bytes.data()), query::LeafArray::kElements, [&](Value value, int) {
            seen.insert(encode_key(value, search.environment.collator));
            return false;
          });
    }
    return seen;
  };
  search.request.limit.reset();
  search.request.distinct_paths = {first};
  CHECK(values(run_query(scope, search)) == values(expected));
}

void check_random_search(IndexedCollection& c, Generator& generator,
                         const std::vector<Document>& documents) {
  const std::string filter = generator.filter();
  const std::string sort = generator.sort();
  const std::string hint = generator.below(2) == 0 ? "" : generator.pick(kHints);
  const Collator* collator =
      generator.below(4) == 0 ? query::parse_collation(Document{{"locale", "en"}, {"strength", 1}})
                              : nullptr;
  Search search(filter, sort, collator);
  if (!hint.empty()) search.request.hint = hint;
  if (generator.below(2) == 0) search.request.limit = 1 + generator.below(20);
  const shard::ReadScope scope{c.read(),
                               generator.below(4) == 0 ? ids_below(90) : shard::Ownership()};
  CAPTURE(filter, sort, hint, collator != nullptr, search.request.limit.value_or(0));

  Rows expected;
  for (const Document& document : documents) {
    if (search.request.filter->matches(document) && scope.ownership.contains(document)) {
      expected.emplace_back(search.sort_key(document), document.bytes());
    }
  }
  std::ranges::sort(expected);
  CHECK(is_right(run_query(scope, search), expected, search.request.limit));
  CHECK(is_right(run_record_search(scope, search), expected, search.request.limit));

  check_projected(scope, generator, search, expected);

  Search count(filter, "{}", collator);
  count.request.hint = search.request.hint;
  count.request.needed = {};
  CHECK(run_query(scope, count).size() == expected.size());
}

TEST_CASE("every plan gives the answer of filtering and sorting the documents") {
  for (unsigned seed = 1; seed <= 3; ++seed) {
    CAPTURE(seed);
    Generator generator(seed);
    IndexedCollection c;
    const std::vector<Document> documents = fill(c, generator, 150);
    REQUIRE(c.indexes_are_exact());
    for (int i = 0; i < 1000; ++i) check_random_search(c, generator, documents);
  }
}

// The stages from the top, then the index of the last, then the keys and documents examined.
std::string summarize(IndexedCollection& c, const Search& search) {
  const auto source = shard::open_scan({c.read(), {}, true}, search.request, search.environment);
  query::for_each_row(*source, [](const query::Row&) {});
  Builder tree;
  source->explain(tree, query::Verbosity::kExecutionStats);
  std::string summary;
  for (Value node = tree.finish_view(); node.is_document();
       node = node.as_document()["inputStage"]) {
    for (const std::string_view field : {"stage", "indexName"}) {
      const Value text = node.as_document()[field];
      if (text.is_string()) summary += fmt::format("{} ", text.as_string());
    }
  }
  return fmt::format("{}{}/{}", summary, source->examined().keys, source->examined().documents);
}

TEST_CASE("the planner reads no more than it must") {
  IndexedCollection c;
  std::vector<Document> documents;
  for (int i = 0; i < 5000; ++i) {
    documents.push_back(
        Document{{"_id", i}, {"a", i % 10}, {"b", i}, {"c", i % 1000}, {"d", i % 2}});
  }
  c.insert(documents);
  c.create_index(R"({"key": {"a": 1}, "name": "a"})");
  c.create_index(R"({"key": {"a": 1, "b": -1}, "name": "ab"})");
  c.create_index(R"({"key": {"c": 1}, "name": "c"})");
  c.create_index(R"({"key": {"d": 1}, "name": "d"})");
  const auto plan = [&](const char* filter, const char* sort = "{}", std::int64_t limit = 0) {
    Search search(filter, sort);
    if (limit != 0) search.request.limit = limit;
    return summarize(c, search);
  };
  const auto count = [&](const char* filter) {
    Search search(filter);
    search.request.needed = {};
    return summarize(c, search);
  };

  CHECK(plan(R"({"_id": 7})") == "EXPRESS_IXSCAN _id_ 1/1");
  CHECK(plan(R"({"b": 7})") == "COLLSCAN 0/5000");
  CHECK(plan(R"({"a": {"$in": []}})") == "EOF 0/0");
  CHECK(plan(R"({"a": 3})", R"({"b": 1})", 20) == "LIMIT FETCH IXSCAN ab 20/20");
  CHECK(plan(R"({"a": {"$in": [3, 4]}, "b": {"$lt": 20}})") == "FETCH IXSCAN ab 5/4");
  CHECK(plan(R"({"$or": [{"c": 1}, {"a": 1, "b": 1}]})") == "FETCH OR 6/5");
  CHECK(count(R"({"c": {"$lt": 3}})") == "COUNT_SCAN c 15/0");
  CHECK(count("{}") == "RECORD_STORE_FAST_COUNT 0/0");
  CHECK(plan(R"({"a": {"$in": [3, 4]}})", R"({"b": -1})", 4) == "LIMIT FETCH SORT_MERGE 5/4");
  CHECK(plan(R"({"a": 3, "b": {"$mod": [100, 3]}})") == "FETCH IXSCAN ab 500/50");
  Search covered(R"({"a": 3})");
  covered.request.needed = {};
  covered.request.needed.add("b");
  CHECK(summarize(c, covered) == "IXSCAN ab 500/0");
  Search distinct("{}");
  distinct.request.needed = {};
  distinct.request.needed.add("d");
  distinct.request.distinct_paths = {"d"};
  CHECK(summarize(c, distinct) == "DISTINCT_SCAN d 16/0");
  // Only a trial can tell these apart.
  CHECK(plan(R"({"a": 3, "c": {"$gt": 997}})") == "FETCH IXSCAN c 10/10");
  CHECK(plan(R"({"c": 3})", R"({"_id": 1})", 5) == "SORT FETCH IXSCAN c 5/5");
  CHECK(plan(R"({"d": 1})", R"({"_id": -1})", 5) == "LIMIT FETCH IXSCAN _id_ 9/9");
}

TEST_CASE("a wildcard index holds only the first of the fields with one name") {
  IndexedCollection c;
  c.create_index(R"({"key": {"$**": 1}, "name": "all"})");
  c.insert(Document{{"_id", 1}, {"a", 1}, {"a", 2}, {"b", Document{{"x", 1}, {"x", 2}}}});
  CHECK(summarize(c, Search(R"({"a": 1})")).ends_with(" 1/1"));
  CHECK(summarize(c, Search(R"({"a": 2})")).ends_with(" 0/0"));
  CHECK(summarize(c, Search(R"({"b.x": 2})")).ends_with(" 0/0"));
}

TEST_CASE("a scan of a dropped index is killed") {
  IndexedCollection c;
  c.create_index(kIndexes[0]);
  for (const int id : {1, 2}) c.insert(Document{{"_id", id}, {"a", id}});
  const shard::ReadView view = c.read();
  shard::RecordStream records = find_records(view.snapshot, view.entry.collection, {.hint = "a"});
  CHECK(records.next(1).size() == 1);
  c.write([&](shard::Writer& writer) {
    shard::Collection collection = *writer.open(c.name).collection;
    collection.indexes.pop_back();
    writer.set_collection(std::move(collection));
  });
  CHECK_THROWS_AS(records.next(1), Error);
}

}  // namespace
}  // namespace ostraca::test
