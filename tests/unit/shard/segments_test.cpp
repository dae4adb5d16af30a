// Which segments of a long array an operation touches.
#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>

#include "server/query/pipeline/pipeline.h"
#include "server/server.h"
#include "shard/commands/writes.h"
#include "shard/index/audit.h"
#include "shard/planner/scan_source.h"
#include "shard/storage/store.h"
#include "tests/unit/run_on.h"
#include "tests/unit/shard/indexed_collection.h"

namespace ostraca::shard {
namespace {

constexpr int kElements = 3000;
constexpr ErrorCode kDamaged{301};

Document bucket(Value id, int size = kElements) {
  Builder out;
  out.add("_id", id).add("n", size).open_array("a");
  for (int at = 0; at < size; ++at) out.push(Document{{"v", at}, {"unit", "celsius"}});
  return out.close().finish();
}

class Buckets : public test::IndexedCollection {
 public:
  Buckets() { insert(bucket(1)); }

  std::vector<std::string> segment_keys() {
    const ReadView view = read();
    const TableId table = view.entry.collection->segment_table;
    std::vector<std::string> keys;
    for (const auto at = view.snapshot.scan(table_prefix(table), table_end(table)); at->valid();
         at->next()) {
      keys.emplace_back(at->key());
    }
    return keys;
  }

  // Whatever reads one of them then fails.
  void lose_inner_segments() {
    const std::vector<std::string> keys = segment_keys();
    REQUIRE(keys.size() > 8);
    write([&](Writer& writer) {
      for (std::size_t at = 1; at + 2 < keys.size(); ++at) writer.erase(keys[at]);
    });
  }

  // Whether it succeeds.
  bool update(std::string_view filter_json, std::string_view change_json) {
    const Document filter = parse_json(filter_json);
    const Document change = parse_json(change_json);
    const WriteRequest request{.kind = WriteKind::kUpdate,
                               .collection = name,
                               .statements = {{.filter = filter, .update = change}}};
    Connection connection;
    Context context(server_, connection);
    WriteResult result;
    test::run_on(server_.background_loop(),
                 [&] { result = shard::write(engine(), context, request); });
    engine().wait(context.last_write);
    return result.failures.empty() && result.count == 1;
  }

  // The one row, or the code of the error.
  Document find(std::string_view projection_json) {
    const Document projection = parse_json(projection_json);
    const query::Environment environment{.ns = name};
    const auto pipeline = query::Pipeline::for_find({.projection = projection}, environment);
    Document found;
    try {
      query::for_each_row(*pipeline.run(open_scan({read()}, *pipeline.scan(), environment)),
                          [&found](const query::Row& row) { found = Document(row.document); });
    } catch (const Error& error) {
      return {{"code", static_cast<int>(error.code())}};
    }
    return found;
  }

  Audit audit() {
    const ReadView view = read();
    return audit_collection(view.snapshot, *view.entry.collection, [](DocumentView) {});
  }

 private:
  Options options_;
  Server server_{options_};
};

TEST_CASE("a push needs no segment but the last, whatever is indexed") {
  Buckets c;
  c.create_index(R"({"key": {"a.v": 1}, "name": "inner"})");
  c.create_index(R"({"key": {"start": 1, "a.v": 1}, "name": "compound", "unique": true})");
  c.create_index(R"({"key": {"n": 1}, "name": "guard"})");
  c.lose_inner_segments();
  const std::size_t segments = c.segment_keys().size();
  for (int at = kElements; at < kElements + 400; ++at) {
    REQUIRE(c.update(R"({"n": {"$lt": 5000}})", fmt::format(R"({{"$inc": {{"n": 1}},
        "$setOnInsert": {{"start": 1}}, "$push": {{"a": {{"v": {}, "unit": "kelvin"}}}}}})",
                                                            at)));
  }
  CHECK(c.segment_keys().size() <= segments + 2);
  CHECK(equal(c.find(R"({"_id": 0, "n": 1, "v": {"$last": "$a"}})"),
              parse_json(R"({"n": 3400, "v": {"v": 3399, "unit": "kelvin"}})")));
  CHECK_FALSE(c.update(R"({"_id": 1})", R"({"$addToSet": {"a": 1}})"));
}

TEST_CASE("a read fetches only the segments that it needs") {
  Buckets c;
  c.lose_inner_segments();
  CHECK(c.find(R"({"a": 0})")["n"].to_long() == kElements);
  CHECK(c.find(R"({"n": 1})")["n"].to_long() == kElements);
  CHECK(c.find(R"({"n": {"$size": "$a"}})")["n"].to_long() == kElements);
  for (const char* slice : {"10", "-10", "[5, 10]", "[-20, 10]", "[2985, 10]"}) {
    const Document found = c.find(fmt::format(R"({{"a": {{"$slice": {}}}}})", slice));
    REQUIRE(found["a"].is_array());
    CHECK(found["a"].as_document().count() == 10);
  }
  CHECK(c.find("{}")["code"].to_long() == static_cast<int>(kDamaged));
  CHECK(c.audit().invalid_records == 1);
}

TEST_CASE("a change of one element writes one segment") {
  Buckets c;
  const Snapshot before = c.read().snapshot;
  REQUIRE(c.update(R"({"_id": 1})", R"({"$set": {"a.1500.unit": "a longer name of a unit"}})"));
  CHECK(std::ranges::count_if(c.segment_keys(), [&](const std::string& key) {
          return before.has_changed(key);
        }) == 1);
}

TEST_CASE("segments go with their array") {
  Buckets c;
  const Document remains = GENERATE(Document(), bucket(1, 3), Document{{"_id", 1}});
  c.change(1, remains);
  CHECK(c.segment_keys().empty());
}

TEST_CASE("an audit finds segments that have no record") {
  Buckets c;
  CHECK(c.audit().stray_segments == 0);
  const TableId table = c.read().entry.collection->table;
  c.write([&](Writer& writer) { writer.erase(record_key(table, RecordId{1})); });
  CHECK(c.audit().stray_segments == std::ssize(c.segment_keys()));
}

TEST_CASE("a scan of many segmented documents gives each whole") {
  Buckets c;
  for (int id = 2; id <= 40; ++id) c.insert(bucket(id, id * id));
  const ReadView view = c.read();
  int id = 0;
  RecordStream records = find_records(view.snapshot, view.entry.collection, {});
  for (auto batch = records.next(); !batch.empty(); batch = records.next()) {
    for (const Record& record : batch) {
      ++id;
      CHECK((record.document.bytes() == bucket(id, id == 1 ? kElements : id * id).bytes()));
    }
  }
  CHECK(id == 40);
}

TEST_CASE("of arrays with the same name, each keeps its own elements") {
  Buckets c;
  const Document first = bucket(2);
  const Document second = bucket(2, kElements / 2);
  const Document twice{{"_id", 2}, {"a", first["a"]}, {"a", second["a"]}, {"b.c", second["a"]}};
  c.insert(twice);
  const ReadView view = c.read();
  RecordReader reader(view.snapshot, *view.entry.collection);
  CHECK((reader.read(RecordId{2}).value().bytes() == twice.bytes()));
  CHECK(reader.head().arrays.size() == 1);
}

TEST_CASE("a record with a very long id is stored whole") {
  test::IndexedCollection c;
  const Document options = parse_json(
      R"({"clusteredIndex": {"v": 2, "key": {"_id": 1}, "name": "_id_", "unique": true}})");
  c.write([&](Writer& writer) { writer.set_collection(writer.new_collection(c.name, options)); });
  const std::string id(GENERATE(200, 300), 'x');
  c.insert(bucket(id));
  const ReadView view = c.read();
  RecordReader reader(view.snapshot, *view.entry.collection);
  REQUIRE(reader.find(view.entry.collection->clustered_id(id)));
  CHECK(reader.is_segmented() == (id.size() == 200));
  CHECK((reader.whole().bytes() == bucket(id).bytes()));
}

}  // namespace
}  // namespace ostraca::shard
