// What it costs to keep the servers: empty, while they reorganise data, and full.
#include <thread>

#include "tests/bench/data.h"
#include "tests/bench/move.h"

namespace ostraca::test {
namespace {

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

std::optional<Measurement> move_chunk(Bench& bench) {
  const std::optional<Move> move = Move::prepare(bench, "moved");
  if (!move) return std::nullopt;
  const Measurement measurement = bench.once({move->collection, 1, move->count},
                                             [&](Worker& worker) { move->run(worker.client); });
  move->check(bench);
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
