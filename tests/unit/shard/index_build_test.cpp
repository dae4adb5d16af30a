#include <atomic>
#include <catch2/catch_test_macros.hpp>
#include <random>
#include <thread>

#include "tests/unit/shard/indexed_collection.h"

namespace ostraca::test {
namespace {

constexpr std::string_view kUniqueIndex = R"({"key": {"u": 1}, "name": "u", "unique": true})";

ErrorCode code_of(FunctionRef<void()> action) {
  try {
    action();
  } catch (const Error& error) {
    return error.code();
  }
  return ErrorCode::kOk;
}

std::vector<Document> numbered_documents(int count) {
  std::vector<Document> documents;
  for (int i = 0; i < count; ++i) documents.push_back(Document{{"_id", i}, {"u", i}, {"t", i % 7}});
  return documents;
}

// Leaves the index as a primary does that dies just after starting the build.
void start_build(IndexedCollection& c, std::string_view json) {
  c.write([&](shard::Writer& writer) {
    shard::Collection collection = *writer.open(c.name).collection;
    collection.indexes
        .emplace_back(shard::normalize_index_spec(parse_json(json)), writer.new_table())
        .ready = false;
    writer.set_collection(std::move(collection));
  });
}

const shard::Index* find_index(const shard::ReadView& view, std::string_view name) {
  return view.entry.collection->find_index(name);
}

TEST_CASE("a text index's stored form obeys the rules for a specification") {
  const Document expiring = shard::normalize_index_spec(
      parse_json(R"({"key": {"t": "text"}, "name": "t", "expireAfterSeconds": 60})"));
  CHECK(shard::normalize_index_spec(expiring).bytes() == expiring.bytes());

  Builder key;
  key.add("t", "text");
  for (std::size_t field = 1; field < query::kMaxKeyFields; ++field)
    key.add(std::to_string(field), 1);
  const Document widest{{"key", key.finish_view()}, {"name", "t"}};
  CHECK(code_of([&widest] { shard::normalize_index_spec(widest); }) == ErrorCode{13103});
}

TEST_CASE("indexes built beside running writes end up exact") {
  constexpr int kDocuments = 6000;
  IndexedCollection c;
  c.insert(numbered_documents(kDocuments));
  std::atomic<bool> building = true;
  std::thread writer([&] {
    std::mt19937 random(1);
    for (int next = kDocuments; building; ++next) {
      const int id = static_cast<int>(random() % kDocuments);
      c.insert(Document{{"_id", next}, {"u", next}});
      c.change(id, Document{{"_id", id}, {"u", -next}, {"t", Array{id, next}}});
      c.change(static_cast<int>(random() % kDocuments));
    }
  });
  ErrorCode joined = ErrorCode::kOk;
  std::thread joiner([&] { joined = code_of([&] { c.create_index(kUniqueIndex); }); });
  CHECK_NOTHROW(c.create_index(kUniqueIndex));
  CHECK_NOTHROW(c.create_index(R"({"key": {"t": -1, "u": 1}, "name": "tu"})"));
  joiner.join();
  building = false;
  writer.join();

  CHECK(joined == ErrorCode::kOk);
  const shard::ReadView view = c.read();
  REQUIRE(view.entry.collection->indexes.size() == 3);
  CHECK(find_index(view, "u")->ready);
  CHECK(c.indexes_are_exact());
}

TEST_CASE("a duplicate or an interruption removes the index being built") {
  IndexedCollection c;
  c.insert(numbered_documents(20000));
  {
    const net::TimeLimit limit(net::Clock::now() + std::chrono::milliseconds(10));
    CHECK(code_of([&] { c.create_index(kUniqueIndex); }) == ErrorCode::kMaxTimeMSExpired);
  }
  CHECK(find_index(c.read(), "u") == nullptr);

  c.insert(Document{{"_id", "last"}, {"u", 5.0}});
  CHECK(code_of([&] { c.create_index(kUniqueIndex); }) == ErrorCode::kDuplicateKey);
  CHECK(find_index(c.read(), "u") == nullptr);
}

TEST_CASE("a unique index that is being built keeps duplicates apart") {
  IndexedCollection c;
  c.insert(Document{{"_id", 1}, {"u", 1}});
  c.insert(Document{{"_id", 2}, {"u", 1}});
  start_build(c, kUniqueIndex);
  // The build has yet to see the two old documents, so a third takes their key.
  c.insert(Document{{"_id", 3}, {"u", 1}});
  c.change(1);
  CHECK(code_of([&] { c.insert(Document{{"_id", 4}, {"u", 1}}); }) == ErrorCode::kDuplicateKey);

  SECTION("and fails if one remains") {
    shard::resume_index_builds(c.engine());
    CHECK(find_index(c.read(), "u") == nullptr);
  }
  SECTION("and is finished after a restart if none does") {
    c.change(2, Document{{"_id", 2}, {"u", 2}});
    c.restart(false);
    shard::resume_index_builds(c.engine());
    CHECK(find_index(c.read(), "u")->ready);
    CHECK(c.indexes_are_exact());
  }
}

TEST_CASE("a document that an unfinished index cannot hold can still be repaired") {
  IndexedCollection c;
  c.insert(Document{{"_id", 1}, {"a", Array{1}}, {"b", Array{2}}});
  start_build(c, R"({"key": {"a": 1, "b": 1}, "name": "ab"})");
  c.change(1, Document{{"_id", 1}, {"a", Array{1}}, {"b", 2}});
  c.create_index(R"({"key": {"a": 1, "b": 1}, "name": "ab"})");
  CHECK(find_index(c.read(), "ab")->multikey_fields == 1);
  CHECK(c.indexes_are_exact());
}

TEST_CASE("a duplicate key is reported in MongoDB's words") {
  IndexedCollection c;
  c.create_index(R"({"key": {"a": 1, "b": -1}, "name": "ab", "unique": true})");
  c.insert(Document{{"_id", 1}, {"a", "x"}});
  try {
    c.insert(Document{{"_id", 2}, {"a", Array{"w", "x"}}});
    FAIL("the duplicate went in");
  } catch (const Error& error) {
    CHECK(
        std::string(error.what()) ==
        R"(E11000 duplicate key error collection: test.c index: ab dup key: { a: "x", b: null })");
    CHECK(equal(error.details()["keyValue"], Document{{"a", "x"}, {"b", Value::null()}}));
  }
  CHECK(c.indexes_are_exact());
}

}  // namespace
}  // namespace ostraca::test
