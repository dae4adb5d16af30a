#pragma once

#include <deque>
#include <exception>
#include <functional>

#include "server/query/pipeline/stage.h"

namespace ostraca::query {

// A scan that several threads share, each taking a range of the records at a time. Rows, and a
// failure, come in the order in which one thread would have given them. The threads work in short
// rounds, and only during next(), so an idle cursor holds none.
class ParallelScan final : public Source {
 public:
  // Opens one of `count` ranges, which in order make up the scan. Any thread.
  using RangeOpener = std::function<std::unique_ptr<Source>(std::size_t range, std::size_t count)>;

  // The environment has a machine. `documents` is an estimate.
  ParallelScan(RangeOpener open_range, std::int64_t documents, const Environment& environment);

  // Before the first row, and once: has the threads run as many of the stages that follow the scan
  // as they can. Returns the stages that remain. `needed` is of the last one's output.
  Stages take_over(std::span<const StagePtr> stages, const NeededFields& needed);
  bool has_taken_over() const { return has_taken_over_; }

  Examined examined() const override;

 private:
  struct Lane {
    std::size_t range;
    std::unique_ptr<Source> source;  // Null before it starts and after it ends.
    bool ended = false;
    bool has_given = false;
    bool read_after_giving = false;
    std::exception_ptr failure;
    Examined examined;
    Batch output;
  };

  bool fill(Batch& batch) override;
  void shrink_lanes();
  void run_round();
  void advance(Lane& lane, Batch& scratch) const;
  std::size_t window() const;

  RangeOpener open_range_;
  const Environment& environment_;
  Environment lane_environment_;  // With a share of the budget.
  Stages stages_;
  NeededFields needed_ = NeededFields::everything();
  bool has_taken_over_ = false;
  bool has_large_lanes_ = false;

  std::size_t threads_;
  std::size_t ranges_;
  std::size_t next_range_ = 0;
  int rounds_ = 0;
  std::deque<Lane> lanes_;    // The ranges in work. Rows are given from the first.
  std::size_t position_ = 0;  // In its output.
  Examined examined_;         // By the lanes that are gone.
};

}  // namespace ostraca::query
