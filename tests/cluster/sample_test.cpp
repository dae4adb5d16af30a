// A small $sample fetches random records, and is as fair as one that scans.
#include <catch2/generators/catch_generators.hpp>
#include <map>
#include <set>

#include "tests/cluster/fixtures.h"

namespace ostraca::test {
namespace {

Array sample_of(int size) { return Array{Document{{"$sample", Document{{"size", size}}}}}; }

std::set<std::int64_t> sampled_ids(Collection& collection, int size) {
  std::set<std::int64_t> ids;
  for (const Document& row : collection.aggregate(sample_of(size))) {
    REQUIRE(ids.insert(row["_id"].to_long()).second);
  }
  return ids;
}

TEST_CASE("a sample favours neither a small shard nor the neighbours of a gap", "[sample]") {
  const bool sharded = GENERATE(false, true);
  Client client = sharded ? shared_cluster().client() : shared_single().client();
  const std::string database = new_database();
  if (sharded) shard_at_zero(client, database);
  Collection collection = client.collection(database, kCollection);
  insert_range(collection, -1000, 5000);
  collection.delete_many(parse_json(R"({"_id": {"$gte": 1000, "$lt": 2000}})"));

  constexpr int kSize = 50;
  std::map<std::int64_t, int> by_thousand;
  for (int round = 0; round < 100; ++round) {
    const std::set<std::int64_t> ids = sampled_ids(collection, kSize);
    REQUIRE(ids.size() == kSize);
    for (const std::int64_t id : ids) ++by_thousand[(id + 1000) / 1000];
  }
  CHECK(by_thousand.size() == 5);
  for (const auto& [thousand, count] : by_thousand) {
    CAPTURE(thousand);
    CHECK(std::abs(count - 1000) < 200);  // Seven standard deviations.
  }
  CHECK(sampled_ids(collection, 6000).size() == 5000);
}

TEST_CASE("a sample leaves out the documents that have moved away", "[sample]") {
  Client client = shared_cluster().client();
  const std::string database = new_database();
  shard_at_zero(client, database);
  Collection collection = client.collection(database, kCollection);
  insert_range(collection, -1000, 1000);
  move_upper_chunk(client, database, "shard0");
  for (int round = 0; round < 20; ++round) CHECK(sampled_ids(collection, 100).size() == 100);
}

TEST_CASE("a small sample reads only its own documents", "[sample]") {
  Client client = shared_single().client();
  const std::string database = new_database();
  Collection collection = client.collection(database, kCollection);
  insert_range(collection, 0, 2000);
  const Document command{
      {"aggregate", kCollection}, {"pipeline", sample_of(10)}, {"cursor", Document()}};
  const Document reply =
      client.run(database, Document{{"explain", command}, {"verbosity", "executionStats"}});
  CHECK(reply["executionStats"].as_document()["totalDocsExamined"].to_long() == 10);
}

}  // namespace
}  // namespace ostraca::test
