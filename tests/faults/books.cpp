#include <algorithm>

#include "tests/faults/bank.h"

namespace ostraca::test {
namespace {

constexpr int kMaxPrintedViolations = 30;

// Besides the retryable ones and those labelled transient.
constexpr ErrorCode kExplainedByFaults[] = {
    ErrorCode::kFailedToSatisfyReadPreference,
    ErrorCode::kCursorNotFound,  // Its process was restarted.
    ErrorCode::kUnknownError,    // The driver's own, for a server that it has lost.
};

}  // namespace

void Books::count(const std::string& what) {
  const std::lock_guard lock(mutex_);
  ++counts_[what];
}

std::int64_t Books::count_of(const std::string& what) {
  const std::lock_guard lock(mutex_);
  return counts_[what];
}

void Books::violation(const std::string& what) {
  const std::lock_guard lock(mutex_);
  if (++violations_ <= kMaxPrintedViolations) fmt::print(stderr, "VIOLATION: {}\n", what);
}

void Books::note_error(const std::string& activity, const Error& error) {
  count(fmt::format("{} failed with {}", activity, code_name(error.code())));
  if (is_retryable(error.code()) || error.details().has("errorLabels") ||
      std::ranges::count(kExplainedByFaults, error.code()) != 0) {
    return;
  }
  violation(fmt::format("{} failed unexpectedly: {}", activity, error.what()));
}

bool Books::report() {
  const std::lock_guard lock(mutex_);
  for (const auto& [what, times] : counts_) fmt::print("{:8} {}\n", times, what);
  fmt::print("{:8} violations\n", violations_);
  std::fflush(stdout);
  return violations_ == 0;
}

}  // namespace ostraca::test
