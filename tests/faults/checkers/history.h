#pragma once

#include <fmt/core.h>

#include <cstdint>
#include <limits>
#include <string>
#include <utility>
#include <vector>

// What the checkers share. Each is a pure function from a history to its anomalies.
namespace ostraca::test {

// Orders the starts and ends of all clients' operations.
using Tick = std::int64_t;
inline constexpr Tick kNoTick = std::numeric_limits<Tick>::max();

enum class Outcome {
  kDone,
  kFailed,   // It has had no effect, and never will.
  kUnknown,  // It may take effect at any time after its start, or never.
};

// One operation, as its client saw it. The default is one that never began.
struct Attempt {
  Tick start = kNoTick;
  Tick end = kNoTick;
  Outcome outcome = Outcome::kFailed;

  bool done() const { return outcome == Outcome::kDone; }
  bool failed() const { return outcome == Outcome::kFailed; }
  // From when on it has surely taken effect.
  Tick acknowledged() const { return done() ? end : kNoTick; }
  bool may_precede(Tick tick) const { return !failed() && start < tick; }
};

struct Anomaly {
  std::string kind;
  std::string detail;
};

// The first few of each kind: one lost write makes every later read wrong.
class Anomalies {
 public:
  template <class... Args>
  void add(std::string kind, fmt::format_string<Args...> format, Args&&... args) {
    if (count(kind) == kMostOfAKind) return;
    found_.push_back({std::move(kind), fmt::format(format, std::forward<Args>(args)...)});
  }

  int count(const std::string& kind) const;
  bool empty() const { return found_.empty(); }
  auto begin() const { return found_.begin(); }
  auto end() const { return found_.end(); }

 private:
  static constexpr int kMostOfAKind = 3;

  std::vector<Anomaly> found_;
};

std::string describe(const Attempt& attempt);  // "[12, 15] done"

// The highest value known at each tick, of something that only grows.
class Watermark {
 public:
  // Each pair is a tick, and a value that was known from then on.
  explicit Watermark(std::vector<std::pair<Tick, std::int64_t>> sightings);

  std::int64_t before(Tick tick) const;  // Zero if nothing was known.

 private:
  std::vector<std::pair<Tick, std::int64_t>> steps_;
};

}  // namespace ostraca::test
