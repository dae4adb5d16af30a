#include "tests/faults/checkers/history.h"

#include <algorithm>
#include <iterator>

namespace ostraca::test {

int Anomalies::count(const std::string& kind) const {
  return static_cast<int>(std::ranges::count(found_, kind, &Anomaly::kind));
}

std::string describe(const Attempt& attempt) {
  constexpr const char* kOutcomes[] = {"done", "failed", "unknown"};
  return fmt::format("[{}, {}] {}", attempt.start, attempt.end,
                     kOutcomes[static_cast<int>(attempt.outcome)]);
}

Watermark::Watermark(std::vector<std::pair<Tick, std::int64_t>> sightings)
    : steps_(std::move(sightings)) {
  std::ranges::sort(steps_);
  std::int64_t highest = 0;
  for (auto& [tick, value] : steps_) value = highest = std::max(highest, value);
}

std::int64_t Watermark::before(Tick tick) const {
  const auto later =
      std::ranges::partition_point(steps_, [tick](const auto& step) { return step.first < tick; });
  return later == steps_.begin() ? 0 : std::prev(later)->second;
}

}  // namespace ostraca::test
