#include "tests/bench/survey/case.h"

#include <algorithm>
#include <bit>

namespace ostraca::test {
namespace {

constexpr double kQuietSeconds = 0.03;
constexpr double kLongestWaitInRows = 60;

std::uint64_t hash_text(std::string_view text) { return std::hash<std::string_view>()(text); }

}  // namespace

void Answer::add(Value row, std::int64_t position) {
  ++rows_;
  if (rule_ == Rule::kCount) return;
  digest_ += mix(hash(row) + (rule_ == Rule::kOrdered ? position : 0));
}

void Answer::add_collection(Bench& bench, const std::string& name) {
  bench.collection(name).find_each({}, {}, [this](DocumentView row) { add(row); });
}

std::uint64_t Answer::hash(Value value) const {
  if (value.is_document() || value.is_array()) {
    const bool named = value.is_document() || rule_ != Rule::kSets;
    auto sum = static_cast<std::uint64_t>(value.type());
    for (const Element& part : value.as_document()) {
      sum += mix(hash(part.value) + (named ? hash_text(part.name) : 0));
    }
    return sum;
  }
  if (value.is_integer()) return mix(value.as_long());
  // Sums of fractions differ with the order of adding.
  if (value.is_number()) return std::bit_cast<std::uint32_t>(static_cast<float>(value.to_double()));
  return hash_text(value.bytes().empty() ? Document{{"", value}}.bytes() : value.bytes());
}

Cost least_of(Cost left, Cost right) {
  return {std::min(left.wall, right.wall), std::min(left.server_cpu, right.server_cpu)};
}

void drop_collection(Bench& bench, const std::string& name) {
  bench.client().run(kBenchDatabase, Document{{"drop", name}});
}

void wait_for_quiet(Bench& bench) { bench.settle(kQuietSeconds, kLongestWaitInRows); }

Cost time_writes(Bench& bench, const Load& load, std::int64_t count,
                 FunctionRef<void(Worker&, std::int64_t)> operation) {
  wait_for_quiet(bench);
  Cost cost = bench.share(load, count, operation);
  const double before = bench.server_cpu_seconds().value_or(0);
  wait_for_quiet(bench);
  cost.server_cpu += bench.server_cpu_seconds().value_or(0) - before;
  return cost;
}

}  // namespace ostraca::test
