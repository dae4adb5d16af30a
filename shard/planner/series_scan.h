#pragma once

#include <memory>

#include "shard/bucket/bucket_cursor.h"
#include "shard/planner/bucket_selection.h"
#include "shard/planner/scan.h"

// The stages that read a time-series collection.
namespace ostraca::shard {

// Gives the head of each series that the query may match and the request may see.
class SeriesScan final : public Scan {
 public:
  SeriesScan(ScanContext& context, const SeriesQuery& query);

  Series series() const { return Series::read(query_.definition, record_.id, record_.document); }

 private:
  bool step() override;

  ScanContext& context_;
  const SeriesQuery& query_;
  ScanContext directory_;
};

// Counts what reading buckets costs.
class BucketWork {
 public:
  explicit BucketWork(ScanContext& context) : context_(context) {}

  // Selects in a bucket that has been read.
  bool select(BucketSelection& selection, const Bucket& bucket, Value meta);
  void note(const BucketCursor& cursor) { context_.missed_cache |= cursor.missed_cache(); }
  void describe(Builder& out, query::Verbosity verbosity, const SeriesQuery& query) const;

 private:
  ScanContext& context_;
  std::int64_t buckets_ = 0;
  std::int64_t matched_ = 0;
  std::size_t rows_ = 0;
  std::int64_t bytes_ = 0;  // Of those rows as BSON.
};

// Stops at each bucket that has a match, one series after another. Its records are empty.
class BucketScan final : public Scan {
 public:
  BucketScan(ScanContext& context, std::shared_ptr<const SeriesQuery> query);

  const SeriesQuery& query() const { return *query_; }
  DocumentView head() const { return input_->record().document; }
  const Series& series() const { return series_; }
  const BucketCursor& cursor() const { return cursor_; }
  BucketSelection& selection() { return selection_; }
  // How many of the selection's rows are within the query's reach, counted in its order.
  std::size_t wanted() const { return wanted_; }

 private:
  bool step() override;
  void describe(Builder& out, query::Verbosity verbosity) const override;

  std::shared_ptr<const SeriesQuery> query_;
  BucketCursor cursor_;
  BucketWork work_;
  BucketSelection selection_;
  Series series_;
  bool in_series_ = false;
  std::size_t sealed_rows_ = 0;  // Given of this series.
  std::size_t wanted_ = 0;
};

// The matching measurements, series by series.
std::unique_ptr<Scan> scan_measurements(ScanContext& context,
                                        std::shared_ptr<const SeriesQuery> query);
// The same in the order of time. It holds a cursor and a bucket for each series.
std::unique_ptr<Scan> merge_measurements(ScanContext& context,
                                         std::shared_ptr<const SeriesQuery> query);

// As find_records() with no sort and no limit, but a bucket whose rows all match comes as one
// record, whose document is a SeenBucket.
RecordStream find_buckets(const Snapshot& snapshot, std::shared_ptr<const Collection> collection,
                          const RecordSearch& search);
inline bool is_bucket(const Record& record) { return record.id == RecordId{}; }

Plan plan_series(const Snapshot& snapshot, const Collection& collection,
                 const RecordSearch& search);
Plan plan_series(std::shared_ptr<const SeriesQuery> query);  // In no order.

}  // namespace ostraca::shard
