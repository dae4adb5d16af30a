// The mixes A to F of the Yahoo! Cloud Serving Benchmark, on records of ten 100-byte fields.
#include <algorithm>
#include <cmath>

#include "tests/bench/data.h"
#include "tests/bench/survey/case.h"

namespace ostraca::test {
namespace {

constexpr int kClients = 8;
constexpr int kFields = 10;
constexpr std::size_t kFieldBytes = 100;
constexpr int kLongestScan = 100;

// Shares are in percent, and what they leave are reads.
struct Mix {
  const char* name;
  std::int64_t operations;
  int updates = 0;
  int inserts = 0;
  int scans = 0;
  bool reads_before_update = false;
  bool prefers_latest = false;
};
constexpr Mix kMixes[] = {
    {.name = "ycsb-a", .operations = 4000, .updates = 50},
    {.name = "ycsb-b", .operations = 4000, .updates = 5},
    {.name = "ycsb-c", .operations = 4000},
    {.name = "ycsb-d", .operations = 4000, .inserts = 5, .prefers_latest = true},
    {.name = "ycsb-e", .operations = 1000, .inserts = 5, .scans = 95},
    {.name = "ycsb-f", .operations = 4000, .updates = 50, .reads_before_update = true},
};

std::string field_value(Dice& dice) {
  std::string text(kFieldBytes, ' ');
  for (char& letter : text) letter = static_cast<char>(' ' + dice.below(95));
  return text;
}

Document record(std::int64_t id, std::int64_t /*count*/) {
  Dice dice(id);
  Builder out;
  out.add("_id", key_of(id));
  for (int i = 0; i < kFields; ++i) out.add(fmt::format("field{}", i), field_value(dice));
  return out.finish();
}

constexpr Dataset kRecords{kScratch, 10'000, record};

// Zipf's law with an exponent of 1, where the original has 0.99.
std::int64_t popular_below(Dice& dice, std::int64_t limit) {
  constexpr int kSteps = 1 << 30;
  return static_cast<std::int64_t>(std::pow(limit, dice.below(kSteps) / double{kSteps})) - 1;
}

// No client changes the last field.
void add_read(Answer& answer, const std::optional<Document>& found) {
  verify(found.has_value(), "a record read");
  answer.add(Array{(*found)["_id"], (*found)[fmt::format("field{}", kFields - 1)]});
}

void operate(const Mix& mix, Collection& records, std::int64_t count, std::int64_t number,
             Answer& answer) {
  Dice dice(~number);
  const std::int64_t rank = popular_below(dice, count);
  const std::string key = key_of(mix.prefers_latest ? count - 1 - rank : score_of(rank, count));
  const Document filter{{"_id", key}};
  const int roll = dice.below(100);
  if (roll < mix.inserts) {
    records.insert_one(record(count + number, count), insert_options());
  } else if (roll < mix.inserts + mix.scans) {
    const Document options{{"sort", Document{{"_id", 1}}}, {"limit", 1 + dice.below(kLongestScan)}};
    const auto rows = records.find(Document{{"_id", Document{{"$gte", key}}}}, options);
    // What follows the first depends on how far the inserts have come.
    verify(
        !rows.empty() && std::ranges::is_sorted(
                             rows, {}, [](const Document& row) { return row["_id"].as_string(); }),
        "a scan's order");
    add_read(answer, rows.front());
  } else if (roll < mix.updates) {
    if (mix.reads_before_update) add_read(answer, records.find_one(filter));
    // Each client has a field of its own, so the end state does not depend on who comes first.
    const Document field{{fmt::format("field{}", number % kClients), field_value(dice)}};
    records.update_one(filter, Document{{"$set", field}});
  } else {
    add_read(answer, records.find_one(filter));
  }
}

Outcome run_mix(const Mix& mix, Bench& bench) {
  const std::int64_t count = bench.size_of(kRecords);
  drop_collection(bench, kScratch);
  bench.fill(kScratch, kRecords, count);
  Answer answer;
  const Cost cost = time_writes(bench, {kScratch, kClients}, bench.scaled(mix.operations, kClients),
                                [&](Worker& worker, std::int64_t number) {
                                  operate(mix, worker.collection, count, number, answer);
                                });
  answer.add_collection(bench, kScratch);
  return {cost, answer.rows(), answer.digest()};
}

}  // namespace

std::vector<Case> ycsb_cases() {
  std::vector<Case> cases;
  for (const Mix& mix : kMixes) {
    cases.push_back({mix.name, [&mix](Bench& bench) { return run_mix(mix, bench); }});
  }
  return cases;
}

}  // namespace ostraca::test
