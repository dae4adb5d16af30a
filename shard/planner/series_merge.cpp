// Measurements in the order of time, with no sort: a merge of runs that each have it.
#include <algorithm>

#include "shard/planner/series_scan.h"

namespace ostraca::shard {
namespace {

// The sealed buckets of a series, or a fresh one. A bucket is decoded only when its time comes.
struct Run {
  Value meta;
  std::unique_ptr<BucketCursor> cursor;  // Null for a fresh bucket.
  Buffer fresh;
  std::unique_ptr<BucketSelection> selection;  // Null until it is decoded.
  std::span<const std::int64_t> times;
  std::size_t given = 0;
  std::int64_t time = 0;  // Of its next row, or a bound on that.

  Bucket bucket() const { return cursor ? cursor->bucket() : Bucket(fresh.view()); }
};

struct ComesLater {
  bool ascends;
  bool operator()(const std::unique_ptr<Run>& left, const std::unique_ptr<Run>& right) const {
    return ascends ? left->time > right->time : left->time < right->time;
  }
};

class TimeMerge final : public Scan {
 public:
  TimeMerge(ScanContext& context, std::shared_ptr<const SeriesQuery> query)
      : Scan("UNPACK_TS_BUCKET", std::make_unique<SeriesScan>(context, *query)),
        context_(context),
        query_(std::move(query)),
        ascends_(query_->reach.order == Direction::kAscending),
        work_(context),
        fresh_cursor_(context.snapshot, context.collection.table) {}

 private:
  bool step() override {
    if (!input_->done()) {
      if (input_->advance()) add_series(static_cast<const SeriesScan&>(*input_).series());
      return false;
    }
    done_ = heap_.empty();
    if (done_) return false;
    std::ranges::pop_heap(heap_, ComesLater{ascends_});
    std::unique_ptr<Run> run = std::move(heap_.back());
    heap_.pop_back();
    const bool gives = run->selection != nullptr;
    if (gives ? give(*run) : decode(*run)) push(std::move(run));
    return gives;
  }

  void push(std::unique_ptr<Run> run) {
    heap_.push_back(std::move(run));
    std::ranges::push_heap(heap_, ComesLater{ascends_});
  }

  void add_series(const Series& series) {
    const Value meta = metas_.copy(series.meta);
    auto sealed = std::make_unique<Run>(Run{
        meta,
        std::make_unique<BucketCursor>(context_.snapshot, context_.collection.table, series.id)});
    sealed->cursor->open(series, query_->times, query_->reach.order);
    sealed->cursor->skip_fresh();
    if (next_bucket(*sealed)) push(std::move(sealed));

    fresh_cursor_.open(series, query_->times);
    for (fresh_cursor_.skip_sealed(); fresh_cursor_.next();) {
      auto fresh = std::make_unique<Run>(Run{.meta = meta, .fresh = Buffer(fresh_cursor_.bytes())});
      await_decoding(*fresh);
      push(std::move(fresh));
    }
    work_.note(fresh_cursor_);
  }

  // These three say whether the run goes on.
  bool next_bucket(Run& run) {
    if (run.selection) spare_.push_back(std::move(run.selection));
    if (!run.cursor || !run.cursor->next()) return false;
    work_.note(*run.cursor);
    await_decoding(run);
    return true;
  }

  bool decode(Run& run) {
    if (spare_.empty()) spare_.push_back(std::make_unique<BucketSelection>(*query_));
    run.selection = std::move(spare_.back());
    spare_.pop_back();
    if (!work_.select(*run.selection, run.bucket(), run.meta)) return next_bucket(run);
    run.times = run.selection->times();
    run.given = 0;
    run.time = run.times[next_row(run)];
    return true;
  }

  bool give(Run& run) {
    row_.clear();
    record_.document = run.selection->build(next_row(run), row_);
    if (++run.given == run.selection->size()) return next_bucket(run);
    run.time = run.times[next_row(run)];
    return true;
  }

  void await_decoding(Run& run) const {
    run.time = (ascends_ ? run.bucket().first_time() : run.bucket().last_time()).millis;
  }

  std::size_t next_row(const Run& run) const {
    return run.selection->row(ascends_ ? run.given : run.selection->size() - 1 - run.given);
  }

  void describe(Builder& out, query::Verbosity verbosity) const override {
    out.add("mergedByTime", true);
    work_.describe(out, verbosity, *query_);
  }

  ScanContext& context_;
  std::shared_ptr<const SeriesQuery> query_;
  bool ascends_;
  BucketWork work_;
  BucketCursor fresh_cursor_;
  Arena metas_;
  std::vector<std::unique_ptr<Run>> heap_;
  std::vector<std::unique_ptr<BucketSelection>> spare_;
  Arena row_;
};

}  // namespace

std::unique_ptr<Scan> merge_measurements(ScanContext& context,
                                         std::shared_ptr<const SeriesQuery> query) {
  return std::make_unique<TimeMerge>(context, std::move(query));
}

}  // namespace ostraca::shard
