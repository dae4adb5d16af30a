#include "tests/faults/run.h"

#include <algorithm>
#include <thread>

namespace ostraca::test {
namespace {

constexpr int kMostPauseMicros = 40'000;

// Besides the retryable ones and those with a label.
constexpr ErrorCode kExplainedByFaults[] = {
    ErrorCode::kFailedToSatisfyReadPreference,
    ErrorCode::kCursorNotFound,   // Its process was restarted.
    ErrorCode::kQueryPlanKilled,  // Its index was dropped, or its collection resharded.
    ErrorCode::kSnapshotTooOld,   // A restarted member's history begins at its last flush.
    ErrorCode::kOutOfDiskSpace,
    ErrorCode::kUnknownError,  // The driver's own, for a server that it has lost.
};

}  // namespace

bool Run::pace(Random& random) const {
  // Some operations follow each other at once, as races need.
  if (below(random, 4) != 0) {
    std::this_thread::sleep_for(std::chrono::microseconds(below(random, kMostPauseMicros)));
  }
  return !closing();
}

void Run::count(const std::string& what, std::int64_t times) {
  const std::lock_guard lock(mutex_);
  counts_[what] += times;
}

std::int64_t Run::count_of(const std::string& what) {
  const std::lock_guard lock(mutex_);
  return counts_.contains(what) ? counts_[what] : 0;
}

void Run::violation(const std::string& what) {
  const std::lock_guard lock(mutex_);
  violations_.push_back(what);
}

void Run::note_error(const std::string& activity, const Error& error) {
  count(fmt::format("{} failed with {}", activity, code_name(error.code())));
  if (is_retryable(error.code()) || error.details().has("errorLabels") ||
      std::ranges::count(kExplainedByFaults, error.code()) != 0) {
    return;
  }
  violation(fmt::format("{} failed unexpectedly with {}: {}", activity,
                        static_cast<int>(error.code()), error.what()));
}

std::vector<std::string> Run::violations() {
  const std::lock_guard lock(mutex_);
  return violations_;
}

std::map<std::string, std::int64_t> Run::counts() {
  const std::lock_guard lock(mutex_);
  return counts_;
}

}  // namespace ostraca::test
