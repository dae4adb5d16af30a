#include <algorithm>
#include <utility>

#include "server/query/pipeline/window/aggregate.h"

namespace ostraca::query::window {
namespace {

// Documents are numbered from the start of the partition. Both ends of the window only advance.
class FramedColumn final : public Column {
 public:
  FramedColumn(const Bounds& bounds, MemoryBudget& memory, std::unique_ptr<Aggregate> aggregate)
      : bounds_(bounds),
        memory_(memory),
        aggregate_(std::move(aggregate)),
        keeps_window_(!bounds.only_grows() || aggregate_->reads_window()) {}

  void feed(Sample sample) override {
    if (bounds_.is_range) bounds_.require_position(sample.position);
    memory_.charge(sample.cost());
    samples_.push_back(std::move(sample));
  }
  void end_partition() override { has_ended_ = true; }

  bool is_ready() override {
    if (has_ended_) return true;
    const Value upper = bounds_.upper;
    if (upper.is_missing()) return false;
    if (!bounds_.upper_is_value) return current_ + upper.as_long() < fed();
    return compare(samples_.back().position, edge(upper)) > 0;
  }

  Value take() override {
    const std::int64_t begin = find_begin();
    const std::int64_t end = std::max(begin, find_end());
    if (begin != begin_ || end != end_ || result_.is_missing()) move_window(begin, end);
    forget_before(std::min(current_, keeps_window_ ? begin_ : end_));
    scratch_.clear();
    return aggregate_->apply(result_, at(current_++), scratch_);
  }

 private:
  std::int64_t fed() const { return forgotten_ + std::ssize(samples_); }
  Samples::Iterator place(std::int64_t number) const {
    return samples_.begin() + (number - forgotten_);
  }
  const Sample& at(std::int64_t number) const { return *place(number); }

  Value edge(Value offset) {
    scratch_.clear();
    return bounds_.edge(at(current_).position, offset, scratch_);
  }

  std::int64_t find_begin() {
    const Value lower = bounds_.lower;
    if (lower.is_missing()) return 0;
    if (!bounds_.lower_is_value) return std::clamp(current_ + lower.as_long(), begin_, fed());
    const Value least = edge(lower);
    std::int64_t begin = begin_;
    while (begin < fed() && compare(at(begin).position, least) < 0) ++begin;
    return begin;
  }

  std::int64_t find_end() {
    const Value upper = bounds_.upper;
    if (upper.is_missing()) return fed();
    if (!bounds_.upper_is_value) return std::clamp(current_ + upper.as_long() + 1, end_, fed());
    const Value greatest = edge(upper);
    std::int64_t end = end_;
    while (end < fed() && compare(at(end).position, greatest) <= 0) ++end;
    return end;
  }

  void move_window(std::int64_t begin, std::int64_t end) {
    // Samples that the window jumps over never enter it.
    for (std::int64_t next = std::max(end_, begin); next < end; ++next) aggregate_->add(at(next));
    for (; begin_ < std::min(begin, end_); ++begin_) aggregate_->remove(at(begin_));
    begin_ = begin;
    end_ = end;
    result_arena_.clear();
    result_ = aggregate_->result({place(keeps_window_ ? begin : end), place(end)}, result_arena_);
  }

  void forget_before(std::int64_t number) {
    for (; forgotten_ < number; ++forgotten_) {
      memory_.release(samples_.front().cost());
      samples_.pop_front();
    }
  }

  const Bounds& bounds_;
  MemoryBudget& memory_;
  std::unique_ptr<Aggregate> aggregate_;
  bool keeps_window_;
  std::deque<Sample> samples_;
  std::int64_t forgotten_ = 0;
  std::int64_t current_ = 0;
  std::int64_t begin_ = 0;
  std::int64_t end_ = 0;
  bool has_ended_ = false;
  Value result_;
  Arena result_arena_;
  Arena scratch_;
};

// One result serves every document, so no sample is kept.
class WholeColumn final : public Column {
 public:
  explicit WholeColumn(std::unique_ptr<Aggregate> aggregate) : aggregate_(std::move(aggregate)) {}

  void feed(Sample sample) override { aggregate_->add(sample); }
  void end_partition() override { result_ = aggregate_->result({}, arena_); }
  bool is_ready() override { return result_.has_value(); }
  Value take() override { return *result_; }

 private:
  std::unique_ptr<Aggregate> aggregate_;
  std::optional<Value> result_;
  Arena arena_;
};

}  // namespace

std::unique_ptr<Column> make_framed_column(const Function& function, MemoryBudget& memory,
                                           std::unique_ptr<Aggregate> aggregate) {
  const Bounds& bounds = function.bounds;
  if (bounds.is_whole() && !bounds.is_range && !aggregate->reads_window() &&
      !aggregate->reads_current()) {
    return std::make_unique<WholeColumn>(std::move(aggregate));
  }
  return std::make_unique<FramedColumn>(bounds, memory, std::move(aggregate));
}

}  // namespace ostraca::query::window
