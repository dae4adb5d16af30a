#include <catch2/generators/catch_generators.hpp>

#include "tests/cluster/fixtures.h"
#include "tests/cluster/raw_connection.h"

namespace ostraca::test {
namespace {

// Of every kind, on both shards and on an unsharded collection. None is safe to run twice.
constexpr const char* kMixed = R"({"ops": [
    {"insert": 0, "document": {"_id": 10, "n": 0}},
    {"insert": 0, "document": {"_id": -10, "n": 0}},
    {"update": 0, "filter": {"_id": 1}, "updateMods": {"$inc": {"n": 1}}},
    {"update": 0, "filter": {"_id": 99}, "updateMods": {"$inc": {"n": 1}}},
    {"update": 0, "filter": {"n": 1}, "updateMods": {"$inc": {"n": 10}}},
    {"update": 0, "filter": {"_id": -20}, "updateMods": {"$inc": {"n": 100}}, "upsert": true},
    {"insert": 1, "document": {"_id": 1}},
    {"delete": 0, "filter": {"_id": -1}},
    {"update": 0, "filter": {"_id": -2}, "updateMods": {"$inc": {"n": 1000}}}]})";
constexpr const char* kMixedOutcome =
    "0:1 1:1 2:1/1 3:0/0 4:1/1 5:1/0+ 6:1 7:1 8:1/1 "
    "nErrors=0 nInserted=3 nMatched=3 nModified=3 nUpserted=1 nDeleted=1";

constexpr const char* kWithErrors = R"({"ops": [
    {"insert": 0, "document": {"_id": 10}},
    {"insert": 0, "document": {"_id": -1}},
    {"insert": 0, "document": {"_id": 11}},
    {"update": 0, "filter": {"_id": 1}, "updateMods": {"$nope": {}}},
    {"delete": 0, "filter": {"n": 0}, "multi": true}]})";

// Each row is index:n, then /nModified, + for an upsert and !code for an error.
std::string outcome_of(std::span<const Document> replies) {
  std::string text;
  for (const Document& reply : replies) {
    require_ok(reply);
    for (const Element& element : batch_of(reply)) {
      const DocumentView row = element.value.as_document();
      text += fmt::format("{}:{}", row["idx"].to_long(), row["n"].to_long());
      if (row.has("nModified")) text += fmt::format("/{}", row["nModified"].to_long());
      if (row.has("upserted")) text += '+';
      if (!row["ok"].truthy()) text += fmt::format("!{}", row["code"].to_long());
      text += ' ';
    }
  }
  for (const char* name :
       {"nErrors", "nInserted", "nMatched", "nModified", "nUpserted", "nDeleted"}) {
    text += fmt::format("{}={} ", name, replies.front()[name].to_long());
  }
  text.pop_back();
  return text;
}

// The documents {_id: -2 to 2, n: 0}, on a lone member or on two shards.
struct Bulk {
  explicit Bulk(bool sharded)
      : server(sharded ? shared_cluster().router() : shared_single().server()) {
    if (sharded) shard_at_zero(client, database);
    insert_range(collection, -2, 3, Document{{"n", 0}});
    client.run(database, Document{{"create", "other"}});
  }

  Document command(const char* operations, DocumentView options = {}) const {
    const Array names{Document{{"ns", database + ".c"}}, Document{{"ns", database + ".other"}}};
    const Document head{{"bulkWrite", 1}, {"nsInfo", names}};
    return with_fields(with_fields(head, parse_json(operations)), options);
  }
  std::string run(const char* operations, DocumentView options = {}) {
    return outcome_of(client.run_to_end("admin", command(operations, options)));
  }
  std::string send(DocumentView whole) const {
    const Document reply = RawConnection(server).run("admin", whole);
    return outcome_of({&reply, 1});
  }
  std::int64_t total() {
    std::int64_t sum = 0;
    for (const Document& row : collection.find()) sum += row["n"].to_long();
    return sum;
  }

  const Server& server;
  Client client = server.client();
  std::string database = new_database();
  Collection collection = client.collection(database, kCollection);
  Document session{{"lsid", Document{{"id", Uuid::generate()}}}, {"txnNumber", std::int64_t{1}}};
};

TEST_CASE("bulkWrite reports each operation, over several batches", "[bulk-write]") {
  Bulk bulk(GENERATE(false, true));
  CHECK(bulk.run(kMixed, parse_json(R"({"cursor": {"batchSize": 2}})")) == kMixedOutcome);
  CHECK(bulk.total() == 1111);
}

TEST_CASE("an ordered bulkWrite stops at its first error", "[bulk-write]") {
  Bulk bulk(GENERATE(false, true));
  CHECK(bulk.run(kWithErrors) ==
        "0:1 1:0!11000 nErrors=1 nInserted=1 nMatched=0 nModified=0 nUpserted=0 nDeleted=0");
  CHECK(bulk.collection.count() == 6);
}

TEST_CASE("an unordered bulkWrite goes on, and may list only its errors", "[bulk-write]") {
  Bulk bulk(GENERATE(false, true));
  const bool errors_only = GENERATE(false, true);
  const std::string rows = errors_only ? "1:0!11000 3:0/0!9" : "0:1 1:0!11000 2:1 3:0/0!9 4:5";
  CHECK(bulk.run(kWithErrors, Document{{"ordered", false}, {"errorsOnly", errors_only}}) ==
        rows + " nErrors=2 nInserted=2 nMatched=0 nModified=0 nUpserted=0 nDeleted=5");
}

TEST_CASE("a malformed bulkWrite writes nothing", "[bulk-write]") {
  Bulk bulk(GENERATE(false, true));
  const char* operations =
      R"({"ops": [{"insert": 0, "document": {}}, {"insert": 2, "document": {}}]})";
  CHECK(reply_code(bulk.client.try_run("admin", bulk.command(operations))) == ErrorCode::kBadValue);
  CHECK(bulk.collection.count() == 5);
}

TEST_CASE("a retried bulkWrite is answered, not run", "[bulk-write]") {
  const bool sharded = GENERATE(false, true);
  Bulk bulk(sharded);
  const Document command = bulk.command(kMixed, bulk.session);
  CHECK(bulk.send(command) == kMixedOutcome);
  if (sharded) move_upper_chunk(bulk.client, bulk.database, "shard0");
  CHECK(bulk.send(command) == kMixedOutcome);
  CHECK(bulk.total() == 1111);
}

TEST_CASE("a bulkWrite in a transaction takes effect at the commit", "[bulk-write]") {
  Bulk bulk(GENERATE(false, true));
  const Document inside = with_fields(bulk.session, Document{{"autocommit", false}});
  const Document first = with_fields(inside, Document{{"startTransaction", true}});
  const auto commit = [&] {
    const Document ending = with_fields(Document{{"commitTransaction", 1}}, inside);
    return reply_code(RawConnection(bulk.server).run("admin", ending));
  };

  SECTION("whole") {
    CHECK(bulk.send(bulk.command(kMixed, first)) == kMixedOutcome);
    CHECK(bulk.total() == 0);
    CHECK(commit() == ErrorCode::kOk);
    CHECK(bulk.total() == 1111);
  }
  SECTION("or, after an error, not at all") {
    CHECK(bulk.send(bulk.command(kWithErrors, first)).starts_with("0:1 1:0!11000 nErrors=1"));
    CHECK(commit() == ErrorCode::kNoSuchTransaction);
    CHECK(bulk.collection.count() == 5);
  }
}

}  // namespace
}  // namespace ostraca::test
