#include "deploy/backup/jobs.h"

#include <algorithm>
#include <functional>

#include "proto/error.h"
#include "server/net/task.h"

namespace ostraca::deploy {
namespace {

constexpr int kDefaultJobs = 4;
constexpr int kMaxJobs = 64;

}  // namespace

std::size_t count_jobs(const Arguments& arguments) {
  const int jobs = arguments.number("jobs").value_or(kDefaultJobs);
  if (jobs < 1 || jobs > kMaxJobs) {
    fail(ErrorCode::kInvalidOptions, "--jobs must be from 1 to {}, not {}", kMaxJobs, jobs);
  }
  return static_cast<std::size_t>(jobs);
}

void Jobs::run(std::size_t workers, FunctionRef<void(std::size_t)> worker) {
  net::run_concurrently(std::min(workers, items_), [&](std::size_t number) {
    try {
      worker(number);
    } catch (const std::exception&) {
      if (!failure_) failure_ = std::current_exception();
    }
  });
  throw_if_failed();
}

std::optional<std::size_t> Jobs::take() {
  if (failure_ || taken_ == items_) return std::nullopt;
  return taken_++;
}

void Jobs::throw_if_failed() const {
  if (failure_) std::rethrow_exception(failure_);
}

std::vector<PartOf> parts_by_size(Contents& contents) {
  std::vector<PartOf> parts;
  for (SavedCollection& collection : contents.collections) {
    for (Part& part : collection.parts) parts.push_back({&collection, &part});
  }
  std::ranges::sort(parts, std::greater(), [](PartOf of) { return of.part->extent.documents; });
  return parts;
}

}  // namespace ostraca::deploy
