#include "server/query/pipeline/parallel_scan.h"

#include <algorithm>
#include <atomic>
#include <chrono>
#include <utility>

#include "proto/error.h"
#include "server/query/machine.h"
#include "server/query/pipeline/selecting_stages.h"
#include "server/query/pipeline/transform_stages.h"
#include "server/query/pipeline/unwind_stage.h"

namespace ostraca::query {
namespace {

using Clock = std::chrono::steady_clock;

constexpr std::size_t kDocumentsPerRange = 4096;
constexpr std::size_t kLanesPerThread = 4;
// The output of all lanes gets this share of the memory budget, and once they shrink, so do their
// stages.
constexpr std::size_t kBudgetDivisor = 8;
// Rounds start short, in case the first few rows are all that is wanted, and double from there.
constexpr std::chrono::microseconds kFirstRound{100};
constexpr int kRoundDoublings = 7;

bool works_row_by_row(const StagePtr& stage) {
  return stage_as<MatchStage>(stage) != nullptr || stage_as<TransformStage>(stage) != nullptr ||
         stage_as<UnwindStage>(stage) != nullptr;
}

void add_examined(Examined& total, Examined part) {
  total.keys += part.keys;
  total.documents += part.documents;
}

}  // namespace

ParallelScan::ParallelScan(RangeOpener open_range, std::int64_t documents,
                           const Environment& environment)
    : Source("COLLSCAN"),
      open_range_(std::move(open_range)),
      environment_(environment),
      lane_environment_(environment),
      threads_(environment.machine->cores()),
      ranges_(std::max(threads_, static_cast<std::size_t>(documents) / kDocumentsPerRange)) {}

Stages ParallelScan::take_over(std::span<const StagePtr> stages, const NeededFields& needed) {
  has_taken_over_ = true;
  const auto first_other = std::ranges::find_if_not(stages, works_row_by_row);
  stages_.assign(stages.begin(), first_other);
  Stages rest(first_other, stages.end());
  if (const auto halves = rest.empty() ? std::nullopt : rest[0]->parallel_halves(environment_)) {
    stages_.push_back(halves->shard);
    rest.front() = halves->merger;
    // The longer the ranges, the less there is to merge, and no row comes early anyway.
    ranges_ = threads_;
    rounds_ = kRoundDoublings;
    has_large_lanes_ = true;
    lane_environment_.memory_budget_bytes /= 2 * ranges_;
  }
  needed_ = needed;
  trace_needs(rest, needed_);
  return rest;
}

std::size_t ParallelScan::window() const { return std::min(ranges_, kLanesPerThread * threads_); }

bool ParallelScan::fill(Batch& batch) {
  environment_.cooperate();
  while (!lanes_.empty() && position_ == lanes_.front().output.rows.size()) {
    Lane& drained = lanes_.front();
    position_ = 0;
    drained.output.rows.clear();
    drained.output.arena.clear();
    if (drained.failure) std::rethrow_exception(drained.failure);
    if (!drained.ended) break;
    add_examined(examined_, drained.examined);
    lanes_.pop_front();
  }
  while (lanes_.size() < window() && next_range_ < ranges_) lanes_.push_back({next_range_++});
  if (lanes_.empty()) return false;
  if (has_large_lanes_ && lanes_.front().read_after_giving) shrink_lanes();
  if (lanes_.front().output.rows.empty()) run_round();

  const std::vector<Row>& rows = lanes_.front().output.rows;
  while (position_ < rows.size() && !batch.full()) batch.rows.push_back(rows[position_++]);
  return true;
}

// Lanes that merge their rows start with half the budget, since the stage after them then needs
// no more than the other half. Once one has overflowed, that stage may need all of it. The lanes
// that wait would hold theirs until their turn, so they start again.
void ParallelScan::shrink_lanes() {
  has_large_lanes_ = false;
  lane_environment_.memory_budget_bytes =
      environment_.memory_budget_bytes / kBudgetDivisor / ranges_;
  environment_.machine->run_aside(1, [this] {
    for (auto lane = lanes_.begin() + 1; lane != lanes_.end(); ++lane) *lane = {lane->range};
    environment_.machine->return_freed_memory();
  });
}

void ParallelScan::run_round() {
  const Machine& machine = *environment_.machine;
  const std::size_t room = environment_.memory_budget_bytes / kBudgetDivisor / window();
  const auto has_work = [room](const Lane& lane) {
    const Batch& output = lane.output;
    return !lane.ended && output.arena.used_bytes() + output.rows.size() * sizeof(Row) <= room;
  };
  const std::size_t threads = rounds_ == 0 ? 1 : std::min(threads_, lanes_.size());
  const Clock::time_point end = Clock::now() + kFirstRound * (1 << rounds_);
  rounds_ = std::min(rounds_ + 1, kRoundDoublings);

  std::atomic<std::size_t> unclaimed = 0;
  machine.run_aside(threads, [&] {
    Batch scratch;
    for (std::size_t index = unclaimed++; index < lanes_.size(); index = unclaimed++) {
      while (has_work(lanes_[index])) {
        advance(lanes_[index], scratch);
        if (Clock::now() >= end) return;
        machine.give_way();
      }
    }
  });
}

void ParallelScan::advance(Lane& lane, Batch& scratch) const {
  try {
    if (lane.source == nullptr) {
      lane.source =
          open_stages(stages_, {open_range_(lane.range, ranges_), lane_environment_, needed_});
    }
    lane.ended = !lane.source->next(scratch);
    for (const Row& row : scratch.rows) lane.output.add_copy(row.document, row.sort_key);
    const Examined before = std::exchange(lane.examined, lane.source->examined());
    lane.read_after_giving |= lane.has_given && lane.examined.documents > before.documents;
    lane.has_given |= !scratch.rows.empty();
  } catch (const Error&) {
    lane.failure = std::current_exception();
    lane.ended = true;
  }
  if (lane.ended) lane.source = nullptr;
  environment_.cooperate();
}

Examined ParallelScan::examined() const {
  Examined total = examined_;
  for (const Lane& lane : lanes_) add_examined(total, lane.examined);
  return total;
}

}  // namespace ostraca::query
