#include "tests/bench/move.h"

#include "tests/bench/data.h"

namespace ostraca::test {
namespace {

constexpr std::int64_t kMovedCustomers = 50'000;

std::string full_name(std::string_view collection) {
  return fmt::format("{}.{}", kBenchDatabase, collection);
}

// The shard that holds a collection's only chunk.
std::string owner_of(Client& client, std::string_view collection) {
  const Document entry = client.collection("config", "collections")
                             .find_one(Document{{"_id", full_name(collection)}})
                             .value();
  const Document chunk =
      client.collection("config", "chunks").find_one(Document{{"uuid", entry["uuid"]}}).value();
  return std::string(chunk["shard"].as_string());
}

}  // namespace

std::optional<Move> Move::prepare(Bench& bench, const char* collection) {
  if (!bench.sharded()) return std::nullopt;
  const std::int64_t count =
      bench.load({collection, kMovedCustomers, stored_customer}, Document{{"_id", 1}});
  // Under load the balancer would share out its one chunk.
  bench.client()
      .collection("config", "collections")
      .update_one(Document{{"_id", full_name(collection)}},
                  Document{{"$set", Document{{"noBalance", true}}}});
  const Document others{{"_id", Document{{"$ne", owner_of(bench.client(), collection)}}}};
  const std::optional<Document> recipient =
      bench.client().collection("config", "shards").find_one(others);
  if (!recipient) return std::nullopt;
  return Move{collection, count, std::string((*recipient)["_id"].as_string())};
}

void Move::run(Client& client) const {
  client.admin(
      Document{{"moveChunk", full_name(collection)}, {"find", Document{{"_id", 0}}}, {"to", to}});
}

void Move::check(Bench& bench) const {
  verify(owner_of(bench.client(), collection) == to, "the chunk's owner");
  verify(bench.collection(collection).count() == count, "the number of documents moved");
}

}  // namespace ostraca::test
