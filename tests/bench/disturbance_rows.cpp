// What clients notice while the servers scan, move data or lose a shard.
#include <future>

#include "tests/bench/data.h"
#include "tests/bench/move.h"
#include "tests/support/deployment.h"

namespace ostraca::test {
namespace {

using Clock = std::chrono::steady_clock;

constexpr int kClients = 4;
constexpr Dataset kUnsharded{"unsharded", 1000, stored_customer};
constexpr Dataset kHalfLost{"half_lost", 1000, stored_customer};
constexpr std::chrono::seconds kUnshardPatience{20};

// The servers' CPU time is left out, since it is mostly the disturbance's.
Measurement in_milliseconds(double seconds, const Timed& timed) {
  return {.value = 1000 * seconds, .p50 = timed.measurement.p50, .p99 = timed.measurement.p99};
}

std::optional<Measurement> reads_in_scan(Bench& bench) {
  const std::int64_t count = bench.load(kCustomers);
  bench.load(kOrders);
  const auto scan = [&bench](Client& client) {
    Collection orders = client.collection(kBenchDatabase, kOrders.collection);
    for (const Clock::time_point start = Clock::now(); seconds_since(start) < bench.seconds();) {
      verify(orders.count(Document{{"status", "unheard of"}}) == 0, "the number of matches");
    }
  };
  const Timed timed =
      bench.repeat_during({kCustomers.collection, kClients}, scan,
                          [count](Worker& worker) { read_customer(worker, count); });
  return in_milliseconds(timed.measurement.p99.value(), timed);
}

std::optional<Timed> repeat_in_move(Bench& bench, const char* collection,
                                    void (*operation)(Worker&, std::int64_t count)) {
  const std::optional<Move> move = Move::prepare(bench, collection);
  if (!move) return std::nullopt;
  const Timed timed = bench.repeat_during(
      {collection, kClients}, [&](Client& client) { move->run(client); },
      [&](Worker& worker) { operation(worker, move->count); });
  move->check(bench);
  return timed;
}

std::optional<Measurement> reads_in_move(Bench& bench) {
  const std::optional<Timed> timed = repeat_in_move(bench, "read_in_move", read_customer);
  if (!timed) return std::nullopt;
  return in_milliseconds(timed->measurement.p99.value(), *timed);
}

std::optional<Measurement> move_pause(Bench& bench) {
  const std::optional<Timed> timed = repeat_in_move(bench, "written_in_move", update_customer);
  if (!timed) return std::nullopt;
  return in_milliseconds(timed->longest, *timed);
}

std::optional<Measurement> unshard(Bench& bench) {
  if (!bench.sharded()) return std::nullopt;
  // MongoDB has it since 8.0.
  const Document commands = bench.client().admin(Document{{"listCommands", 1}});
  if (!commands["commands"].as_document().has("unshardCollection")) return std::nullopt;
  const std::int64_t count = bench.load(kUnsharded);
  const std::string name = fmt::format("{}.{}", kBenchDatabase, kUnsharded.collection);
  bool cut_short = false;
  const Measurement call = bench.once({kUnsharded.collection}, [&](Worker& worker) {
    auto reply = std::async(std::launch::async, [&] {
      return worker.client.try_run("admin", Document{{"unshardCollection", name}});
    });
    cut_short = reply.wait_for(kUnshardPatience) == std::future_status::timeout;
    if (!cut_short) return require_ok(reply.get());
    bench.client().admin(Document{{"abortUnshardCollection", name}});
  });
  verify(bench.collection(kUnsharded.collection).count() == count, "the number of documents");
  if (cut_short) return Measurement{.value = kUnshardPatience.count(), .cut_short = true};
  const Document stats =
      bench.client().run(kBenchDatabase, Document{{"collStats", kUnsharded.collection}});
  verify(!stats["sharded"].truthy(), "whether the collection is sharded");
  return Measurement{.value = call.p50.value()};
}

std::optional<Measurement> dead_shard(Bench& bench) {
  if (bench.cluster() == nullptr) return std::nullopt;
  const std::int64_t count = bench.load(kHalfLost);
  bench.settle();
  for (Server* member : bench.cluster()->shard(1).servers()) member->kill();
  const Document find{
      {"find", kHalfLost.collection}, {"batchSize", count + 1}, {"allowPartialResults", true}};
  const Clock::time_point start = Clock::now();
  const Document reply = bench.client().run(kBenchDatabase, find);
  const double seconds = seconds_since(start);
  const auto rows = static_cast<std::int64_t>(batch_of(reply).count());
  verify(rows > 0 && rows < count, "the number of documents left");
  verify(reply["cursor"].as_document()["partialResultsReturned"].truthy(), "the partial flag");
  return Measurement{.value = seconds};
}

constexpr Row kRows[] = {
    {"reads-in-scan", kMilliseconds, {2}, {2}, reads_in_scan},
    {"reads-in-move", kMilliseconds, {2}, {}, reads_in_move},
    {"move-pause", kMilliseconds, {.under = 100}, {}, move_pause},
    {"unshard", kSeconds, {.under = 2}, {}, unshard},
    {"dead-shard", kSeconds, {.under = 1}, {}, dead_shard},
};

}  // namespace

std::span<const Row> disturbance_rows() { return kRows; }

}  // namespace ostraca::test
