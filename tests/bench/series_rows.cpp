// Time-series collections: a fleet of sensors that each report once a second.
#include <atomic>
#include <cmath>
#include <map>

#include "proto/json.h"
#include "tests/bench/data.h"

namespace ostraca::test {
namespace {

constexpr std::int64_t kSensors = 200;
constexpr std::int64_t kIngestBatch = 5000;
constexpr int kIngestClients = 4;
constexpr int kWindowClients = 8;
constexpr std::int64_t kWindowSeconds = 60;
constexpr std::int64_t kBinSeconds = 600;
constexpr std::int64_t kStartMillis = 1'782'864'000'000;  // A whole number of bins.
constexpr std::string_view kSites[] = {"lisbon", "nairobi", "osaka", "quito", "tromso"};

Date time_of(std::int64_t second) { return {kStartMillis + 1000 * second}; }

// A slow swing, with noise.
std::int64_t wander(std::int64_t number, std::int64_t swing, std::uint64_t noise) {
  const std::int64_t phase = (number / kSensors / 16 + number % kSensors) % (2 * swing);
  return std::abs(phase - swing) + static_cast<std::int64_t>(mix(number * swing) % noise);
}

double temperature_of(std::int64_t number) {
  return static_cast<double>(1500 + wander(number, 900, 24)) / 100;
}

constexpr Dataset kReadings{"readings", 1'000'000, reading, create_series};

std::optional<Measurement> series_ingest(Bench& bench) {
  create_series(bench, "ingested");
  std::atomic<std::int64_t> next = 0;
  const Timed timed =
      bench.repeat({"ingested", kIngestClients, kIngestBatch}, [&next](Worker& worker) {
        const std::int64_t first = next.fetch_add(kIngestBatch);
        std::vector<Document> batch;
        batch.reserve(kIngestBatch);
        for (std::int64_t i = 0; i < kIngestBatch; ++i) batch.push_back(reading(first + i));
        worker.collection.insert_many(batch, bulk_insert_options());
      });
  const Document measured{{"humidity", Document{{"$gte", 0}}}};
  verify(bench.collection("ingested").count(measured) == timed.units, "the number of readings");
  return timed.measurement;
}

std::optional<Measurement> series_rollup(Bench& bench) {
  const std::int64_t count = bench.load(kReadings);
  struct Total {
    double sum = 0;
    double count = 0;
  };
  std::map<std::pair<std::int64_t, std::int64_t>, Total> totals;
  for (std::int64_t number = 0; number < count; ++number) {
    const std::int64_t bin = number / kSensors / kBinSeconds * kBinSeconds;
    Total& total = totals[{number % kSensors, time_of(bin).millis}];
    total.sum += temperature_of(number);
    ++total.count;
  }
  const Array pipeline{parse_json(R"({"$group": {"average": {"$avg": "$temperature"}, "_id": {
      "sensor": "$meta.sensor",
      "bin": {"$dateTrunc": {"date": "$ts", "unit": "minute", "binSize": 10}}}}})")};
  Timed timed = bench.repeat({kReadings.collection}, [&](Worker& worker) {
    const std::vector<Document> rows = worker.collection.aggregate(pipeline);
    verify(rows.size() == totals.size(), "the number of groups");
    for (const Document& row : rows) {
      const DocumentView id = row["_id"].as_document();
      const Total& total = totals.at({id["sensor"].to_long(), id["bin"].as_date().millis});
      verify(std::abs(row["average"].to_double() - total.sum / total.count) < 1e-9, "an average");
    }
  });
  timed.measurement.value = 1000 * timed.measurement.p50.value();
  return timed.measurement;
}

std::optional<Measurement> series_window(Bench& bench) {
  const std::int64_t seconds = bench.load(kReadings) / kSensors;
  if (seconds == 0) return std::nullopt;
  const std::int64_t length = std::min(kWindowSeconds, seconds);
  const Timed timed = bench.repeat({kReadings.collection, kWindowClients}, [&](Worker& worker) {
    const std::int64_t sensor = worker.random_below(kSensors);
    const std::int64_t first = worker.random_below(seconds - length + 1);
    const Document window{{"$gte", time_of(first)}, {"$lt", time_of(first + length)}};
    std::int64_t found = 0;
    worker.collection.find_each(
        Document{{"meta.sensor", sensor}, {"ts", window}}, {}, [&](DocumentView row) {
          const std::int64_t second = (row["ts"].as_date().millis - kStartMillis) / 1000;
          verify(row["temperature"].to_double() == temperature_of(second * kSensors + sensor),
                 "a reading");
          ++found;
        });
    verify(found == length, "the number of readings in a window");
  });
  return timed.measurement;
}

constexpr Row kRows[] = {
    {"series-ingest", kDocumentsPerSecond, {20}, {8}, series_ingest},
    {"series-rollup", kMilliseconds, {5}, {5}, series_rollup},
    {"series-window", kPerSecond, {10}, {5}, series_window},
};

}  // namespace

Document reading(std::int64_t number, std::int64_t /*count*/) {
  constexpr std::size_t kBytes = 160;
  const auto sensor = static_cast<std::int32_t>(number % kSensors);
  Builder out;
  out.reserve(kBytes);
  out.add("_id", ObjectId::generate()).add("ts", time_of(number / kSensors));
  out.open_document("meta").add("sensor", sensor).add("site", kSites[sensor % 5]).close();
  out.add("temperature", temperature_of(number));
  out.add("humidity", static_cast<std::int32_t>(30 + wander(number, 50, 3)));
  return out.add("volts", static_cast<double>(3200 + wander(number, 100, 8)) / 1000).finish();
}

void create_series(Bench& bench, const std::string& name) {
  bench.create(name, Document{{"meta.sensor", "hashed"}},
               parse_json(R"({"timeseries": {"timeField": "ts", "metaField": "meta"}})"));
  bench.create_index(name, "sensor", Document{{"meta.sensor", 1}, {"ts", 1}});
}

std::span<const Row> series_rows() { return kRows; }

}  // namespace ostraca::test
