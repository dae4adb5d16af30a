// What it costs to keep the servers: empty, while they reorganise data, and full.
#include <thread>

#include "tests/bench/data.h"

namespace ostraca::test {
namespace {

constexpr Dataset kMoved{"moved", 50'000, stored_customer};

std::optional<Measurement> only(std::optional<double> value) {
  if (!value) return std::nullopt;
  return Measurement{.value = *value};
}

std::optional<Measurement> first_write(Bench& bench) { return only(bench.first_write_seconds()); }

std::optional<Measurement> memory(Bench& bench) {
  bench.settle();
  return only(bench.server_mebibytes());
}

std::optional<Measurement> idle_cpu(Bench& bench) {
  bench.settle();
  const std::optional<double> before = bench.server_cpu_seconds();
  if (!before) return std::nullopt;
  std::this_thread::sleep_for(std::chrono::duration<double>(bench.seconds()));
  return only(100 * (bench.server_cpu_seconds().value() - *before) / bench.seconds());
}

std::optional<Measurement> index_build(Bench& bench) {
  const std::int64_t count = bench.load(kOrders);
  const Measurement measurement = bench.once({kOrders.collection, 1, count}, [&bench](Worker&) {
    bench.create_index(kOrders.collection, "built", Document{{"customer", 1}, {"placed", -1}});
  });
  const Document indexed{{"customer", Document{{"$gte", 0}}}};
  verify(bench.collection(kOrders.collection).count(indexed, Document{{"hint", "built"}}) == count,
         "the number of documents indexed");
  return measurement;
}

// The shard that holds a collection's only chunk.
std::string owner_of(Client& client, const std::string& full_name) {
  const Document entry =
      client.collection("config", "collections").find_one(Document{{"_id", full_name}}).value();
  const Document chunk =
      client.collection("config", "chunks").find_one(Document{{"uuid", entry["uuid"]}}).value();
  return std::string(chunk["shard"].as_string());
}

std::optional<Measurement> move_chunk(Bench& bench) {
  if (!bench.sharded()) return std::nullopt;
  const std::int64_t count = bench.load(kMoved, Document{{"_id", 1}});
  const std::string full_name = fmt::format("{}.{}", kBenchDatabase, kMoved.collection);
  const Document others{{"_id", Document{{"$ne", owner_of(bench.client(), full_name)}}}};
  const std::optional<Document> recipient =
      bench.client().collection("config", "shards").find_one(others);
  if (!recipient) return std::nullopt;
  const Value to = (*recipient)["_id"];
  const Measurement measurement = bench.once({kMoved.collection, 1, count}, [&](Worker& worker) {
    worker.client.admin(
        Document{{"moveChunk", full_name}, {"find", Document{{"_id", 0}}}, {"to", to}});
  });
  verify(owner_of(bench.client(), full_name) == to.as_string(), "the chunk's owner");
  verify(bench.collection(kMoved.collection).count() == count, "the number of documents moved");
  return measurement;
}

constexpr Row kIdleRows[] = {
    {"first-write", kSeconds, {.under = 3}, {}, first_write},
    {"idle-memory", kMebibytes, {5}, {3}, memory},
    {"idle-cpu", kPercentOfCore, {.under = 3}, {}, idle_cpu},
};

constexpr Row kUpkeepRows[] = {
    {"index-build", kDocumentsPerSecond, {2}, {2}, index_build},
    {"move-chunk", kDocumentsPerSecond, {4}, {}, move_chunk},
    {"loaded-memory", kMebibytes, {2}, {2}, memory},
};

}  // namespace

std::span<const Row> idle_rows() { return kIdleRows; }
std::span<const Row> upkeep_rows() { return kUpkeepRows; }

}  // namespace ostraca::test
