// Hand-made buckets: documents that gather a sensor's readings in one long array.
#include <algorithm>
#include <atomic>

#include "proto/json.h"
#include "tests/bench/bench.h"

namespace ostraca::test {
namespace {

constexpr int kClients = 32;
constexpr int kSensors = 200;
constexpr int kFull = 3000;
constexpr int kSubset = 10;
constexpr std::int64_t kFirstMillis = 1'700'000'000'000;

Document reading(std::int64_t number) {
  return {{"time", Date{kFirstMillis + number * 1000}},
          {"value", static_cast<double>(mix(number) % 10'000) / 100},
          {"n", static_cast<std::int32_t>(number)}};
}

Document bucket(int sensor, int size) {
  Builder out;
  out.add("_id", sensor).add("sensor", sensor).add("count", size).open_array("readings");
  for (int number = 0; number < size; ++number) out.push(reading(number));
  return out.close().finish();
}

// With a bucket for each sensor.
void create_buckets(Bench& bench, const std::string& name, int sensors,
                    FunctionRef<int(int)> size_of) {
  bench.create(name, Document{{"sensor", "hashed"}});
  bench.create_index(name, "open", Document{{"sensor", 1}, {"count", 1}});
  std::vector<Document> buckets;
  for (int sensor = 0; sensor < sensors; ++sensor)
    buckets.push_back(bucket(sensor, size_of(sensor)));
  bench.collection(name).insert_many(buckets, bulk_insert_options());
}

void push(Worker& worker, std::int64_t sensor, int capacity) {
  static const Document options{{"upsert", true}};
  const Document filter{{"sensor", sensor}, {"count", Document{{"$lt", capacity}}}};
  const Document update{{"$push", Document{{"readings", reading(worker.random_below(kFull))}}},
                        {"$inc", Document{{"count", 1}}}};
  worker.collection.update_one(filter, update, options);
}

void verify_readings(Bench& bench, const std::string& name, std::int64_t expected) {
  const Array sums{parse_json(R"({"$group": {"_id": null, "counted": {"$sum": "$count"},
      "held": {"$sum": {"$size": {"$concatArrays": ["$readings"]}}}}})")};
  const Document totals = bench.collection(name).aggregate(sums).at(0);
  verify(totals["counted"].to_long() == expected && totals["held"].to_long() == expected,
         "the number of readings");
}

std::optional<Measurement> bucket_push(Bench& bench) {
  std::int64_t loaded = 0;
  create_buckets(bench, "pushed", kSensors, [&loaded](int sensor) {
    const int size = kFull * (sensor + 1) / kSensors;
    loaded += size;
    return size;
  });
  const Timed timed = bench.repeat({"pushed", kClients}, [](Worker& worker) {
    push(worker, worker.random_below(kSensors), kFull);
  });
  verify_readings(bench, "pushed", loaded + timed.units);
  return timed.measurement;
}

// On the bucket that the filter names.
using Operation = void (*)(Worker& worker, const Document& filter);

void read_subset(Worker& worker, const Document& filter) {
  static const Document options{
      {"projection", Document{{"readings", Document{{"$slice", -kSubset}}}}}};
  int next = kFull - kSubset;
  worker.collection.find_each(filter, options, [&next](DocumentView row) {
    for (const Element& element : row["readings"].as_document()) {
      verify(element.value.as_document()["n"].to_long() == next++, "a subset's order");
    }
  });
  verify(next == kFull, "a subset's length");
}

void read_whole(Worker& worker, const Document& filter) {
  static const std::size_t size = bucket(0, kFull).byte_size();
  std::size_t bytes = 0;
  worker.collection.find_each(filter, {}, [&bytes](DocumentView row) { bytes += row.byte_size(); });
  verify(bytes == size, "a bucket's size");
}

void set_element(Worker& worker, const Document& filter) {
  const std::string path = fmt::format("readings.{}.value", worker.random_below(kFull));
  const Document update{{"$inc", Document{{path, 1.0}}}};
  const Document result = worker.collection.update_one(filter, update);
  verify(result["modifiedCount"].to_long() == 1, "the number of buckets changed");
}

template <Operation kOperation>
std::optional<Measurement> on_full_buckets(Bench& bench) {
  if (bench.collection("full").count() == 0) {
    create_buckets(bench, "full", kSensors, [](int) { return kFull; });
  }
  const Timed timed = bench.repeat({"full", kClients}, [](Worker& worker) {
    const std::int64_t sensor = worker.random_below(kSensors);
    kOperation(worker, Document{{"_id", sensor}, {"sensor", sensor}});
  });
  return timed.measurement;
}

// Buckets get few pushes each, so that they stay near their size. The sizes take turns, and the
// best turn of each counts, since a machine's speed drifts.
std::optional<Measurement> push_growth(Bench& bench) {
  constexpr int kTurns = 3;
  constexpr int kPushesEach = 20;
  constexpr int kSizes[] = {1, kFull - kPushesEach / 2};
  const int sensors = std::clamp(static_cast<int>(bench.seconds() * 100), kClients, 10 * kClients);
  double costs[] = {1e9, 1e9};
  for (int turn = 0; turn < 2 * kTurns; ++turn) {
    const int size = kSizes[turn % 2];
    const std::string name = fmt::format("growing_{}", turn);
    create_buckets(bench, name, sensors, [size](int) { return size; });
    std::atomic<int> next = 0;
    const Measurement run = bench.once({name, kClients}, [&](Worker& worker) {
      for (int at = 0; (at = next++) < sensors * kPushesEach;)
        push(worker, at % sensors, 2 * kFull);
    });
    verify_readings(bench, name, std::int64_t{sensors} * (size + kPushesEach));
    bench.client().run(kBenchDatabase, Document{{"drop", name}});
    costs[turn % 2] = std::min(costs[turn % 2], run.server_cpu.value_or(1 / run.value));
  }
  return Measurement{.value = costs[1] / costs[0]};
}

constexpr Row kRows[] = {
    {"bucket-push", kPerSecond, {20}, {10}, bucket_push},
    {"subset-read", kPerSecond, {10}, {10}, on_full_buckets<read_subset>},
    {"bucket-read", kPerSecond, {}, {}, on_full_buckets<read_whole>},
    {"element-update", kPerSecond, {}, {}, on_full_buckets<set_element>},
    {"push-growth", kTimes, {.under = 1.3}, {.under = 1.3}, push_growth},
};

}  // namespace

std::span<const Row> long_array_rows() { return kRows; }

}  // namespace ostraca::test
