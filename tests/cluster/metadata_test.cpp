#include "tests/cluster/load.h"
#include "tests/cluster/resharding.h"

namespace ostraca::test {
namespace {

TEST_CASE_METHOD(ReshardingFixture, "the metadata check finds what was changed by hand",
                 "[resharding]") {
  shard_at_zero(router, database);
  CHECK(inconsistencies().empty());
  Client shard = cluster.shard(1).primary().client();
  const auto on_shard = [&](const char* json) { shard.run(database, parse_json(json)); };
  Collection chunks = router.collection("config", "chunks");
  const Document upper{{"uuid", catalog_entry()["uuid"]}, {"shard", "shard1"}};

  SECTION("a collection on the wrong shard") {
    on_shard(R"({"create": "stray"})");
    CHECK(inconsistencies() == "MisplacedCollection");
    CHECK(router.drain(database, Document{{"checkMetadataConsistency", kCollection}}).empty());
    CHECK_FALSE(router.drain("admin", Document{{"checkMetadataConsistency", 1}}).empty());
    CHECK(try_admin("movePrimary", R"({"to": "shard1"})") == ErrorCode::kNamespaceExists);
  }
  SECTION("an index on one shard") {
    on_shard(R"({"createIndexes": "c", "indexes": [{"key": {"a": 1}, "name": "a_1"}]})");
    CHECK(inconsistencies() == "InconsistentIndex");
    CHECK(router.drain(database, Document{{"checkMetadataConsistency", 1}}).empty());
  }
  SECTION("options on one shard") {
    on_shard(R"({"collMod": "c", "validator": {"a": 1}})");
    CHECK(inconsistencies() == "CollectionOptionsMismatch");
  }
  SECTION("a chunk's bound") {
    chunks.update_one(upper, parse_json(R"({"$set": {"min": {"_id": 5}}})"));
    CHECK(inconsistencies() == "InconsistentShardCatalogCollectionMetadata RoutingTableRangeGap");
  }
  router.run(database, Document{{"dropDatabase", 1}});
}

TEST_CASE_METHOD(ReshardingFixture, "shards agree after changes that race each other and a crash",
                 "[resharding]") {
  constexpr int kDocuments = 100;
  shard_at_zero(router, database);
  insert_range(collection, -kDocuments / 2, kDocuments / 2);
  const Pool pool(cluster.router(1).uri());
  // Each takes its commands in turn. Many are refused, for the state that the others have left.
  const auto repeat = [&pool](const std::string& on, std::vector<Document> commands) {
    return std::make_unique<Worker>(
        pool, Failures::kAllowed, [on, commands = std::move(commands)](Client& client, int round) {
          client.run(on, commands[round % commands.size()]);
        });
  };
  const Document rename{
      {"renameCollection", database + ".x"}, {"to", database + ".y"}, {"dropTarget", true}};
  const std::unique_ptr<Worker> workers[] = {
      repeat("admin",
             {command("reshardCollection", R"({"key": {"_id": "hashed"}})"),
              command("unshardCollection"), command("moveCollection", R"({"toShard": "shard1"})"),
              command("shardCollection", R"({"key": {"_id": 1}})")}),
      repeat("admin", {command("moveChunk", R"({"find": {"_id": 0}, "to": "shard0"})"),
                       command("movePrimary", R"({"to": "shard1"})"),
                       command("moveChunk", R"({"find": {"_id": 0}, "to": "shard1"})"),
                       command("movePrimary", R"({"to": "shard0"})")}),
      repeat("admin",
             {Document{{"shardCollection", database + ".x"}, {"key", Document{{"a", "hashed"}}}},
              rename}),
      repeat(
          database,
          {parse_json(R"({"createIndexes": "c", "indexes": [{"key": {"a": 1}, "name": "a_1"}]})"),
           parse_json(R"({"create": "z"})"),
           parse_json(R"({"collMod": "c", "validationLevel": "moderate"})"),
           parse_json(R"({"dropIndexes": "c", "index": "a_1"})"), parse_json(R"({"drop": "z"})")})};
  for (ReplicaSet* victim : {&cluster.config(), &cluster.shard(0)}) {
    for (const auto& worker : workers) worker->await_progress(3);
    victim->primary().kill();
  }
  for (const auto& worker : workers) worker->await_progress(3);
  for (const auto& worker : workers) worker->finish();
  heal(cluster);
  CHECK(collection.find().size() == kDocuments);
  check_tidy();
}

}  // namespace
}  // namespace ostraca::test
