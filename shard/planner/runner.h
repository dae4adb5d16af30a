#pragma once

#include "shard/planner/scan.h"

namespace ostraca::shard {

// Owns a running plan and drives it a batch at a time: on the event loop while the work is small
// and cached, and otherwise on a worker thread. It never moves, since the stages refer to it.
class ScanRunner {
 public:
  // Takes a record, which lasts for the call, or if it is the `last`, as long as the runner.
  // Returns whether there is room for another.
  using Sink = FunctionRef<bool(const Record& record, bool last)>;

  ScanRunner(Snapshot snapshot, std::shared_ptr<const Collection> collection)
      : snapshot_(std::move(snapshot)),
        collection_(std::move(collection)),
        context_{snapshot_, *collection_} {}
  ScanRunner(const ScanRunner&) = delete;
  ScanRunner& operator=(const ScanRunner&) = delete;

  ScanContext& context() { return context_; }
  const ScanContext& context() const { return context_; }
  void start(std::unique_ptr<Scan> scan, std::optional<std::int64_t> limit) {
    scan_ = std::move(scan);
    remaining_ = limit.value_or(INT64_MAX);
  }
  // $indexStats is to show what clients use, not what the server does for itself.
  void leave_uncounted() { counted_indexes_ = context_.indexes_read; }
  const Scan& scan() const { return *scan_; }

  bool done() const { return remaining_ == 0 || scan_->done(); }
  // Returns when the sink is full, at the end, or after a bounded amount of work.
  void run(Sink sink);
  void close_cursors() { scan_->close_cursors(); }  // Even the last record ends here.

 private:
  bool take_step(Sink sink);
  void require_live() const;
  void count_index_use();

  Snapshot snapshot_;
  std::shared_ptr<const Collection> collection_;
  ScanContext context_;
  std::unique_ptr<Scan> scan_;
  std::int64_t remaining_ = 0;
  std::int64_t steps_ = 0;
  std::uint64_t counted_indexes_ = 0;
};

}  // namespace ostraca::shard
