#include "shard/planner/series_scan.h"

#include <algorithm>
#include <bit>

#include "server/query/match/conjunction.h"
#include "server/query/metadata.h"
#include "server/query/pipeline/sort_pattern.h"
#include "shard/bucket/description.h"
#include "shard/planner/runner.h"

namespace ostraca::shard {
namespace {

using query::Verbosity;

// Decoding more than this would hold up an event loop.
constexpr std::size_t kRowsOnLoop = 8 * kMaxBucketRows;
constexpr std::int64_t kBytesOnLoop = std::int64_t{4} << 20;
constexpr std::size_t kMaxMergedSeries = 256;

class Unpack final : public Scan {
 public:
  enum class Whole : bool { kUnpacked, kKept };  // For a bucket whose rows all match.

  Unpack(std::unique_ptr<BucketScan> buckets, Whole whole)
      : Scan("UNPACK_TS_BUCKET"), buckets_(*buckets), whole_(whole) {
    input_ = std::move(buckets);
  }

 private:
  bool step() override {
    if (given_ == wanted_) {
      const bool found = buckets_.advance();
      done_ = buckets_.done();
      if (!found) return false;
      if (whole_ == Whole::kKept && buckets_.selection().is_whole()) return give_bucket();
      given_ = 0;
      wanted_ = buckets_.wanted();
      record_.id = buckets_.series().record();
    }
    BucketSelection& selection = buckets_.selection();
    const bool ascends = buckets_.query().reach.order == Direction::kAscending;
    const std::size_t place = ascends ? given_ : selection.size() - 1 - given_;
    ++given_;
    arena_.clear();
    record_.document = selection.build(selection.row(place), arena_);
    if (query::has_metadata(buckets_.head())) add_metadata();
    return true;
  }

  bool give_bucket() {
    const BucketCursor& cursor = buckets_.cursor();
    const Series& series = buckets_.series();
    built_.reset();
    SeenBucket{cursor.key(), series.edition, series.meta, cursor.bytes()}.encode(built_);
    record_ = {.document = built_.finish_view()};
    return true;
  }

  // A search by distance has found the series.
  void add_metadata() {
    built_.reset();
    query::add_with_metadata(record_.document, query::metadata_of(buckets_.head()), built_);
    record_.document = built_.finish_view();
  }

  BucketScan& buckets_;
  Whole whole_;
  std::size_t given_ = 0;
  std::size_t wanted_ = 0;
  Arena arena_;
  Builder built_;
};

// Counting stops above `most`. A filter that few series pass must not make this a second scan, so
// the steps are bounded too.
std::size_t count_series(const Snapshot& snapshot, const Collection& collection,
                         const SeriesQuery& query, std::size_t most) {
  constexpr std::size_t kMaxSteps = 4096;
  ScanContext context{snapshot, collection};
  SeriesScan scan(context, query);
  std::size_t count = 0;
  for (std::size_t steps = 0; count <= most && !scan.done(); ++steps) {
    if (steps == kMaxSteps) return most + 1;
    count += scan.advance() ? 1 : 0;
  }
  return count;
}

}  // namespace

SeriesScan::SeriesScan(ScanContext& context, const SeriesQuery& query)
    : Scan({}),
      context_(context),
      query_(query),
      directory_{context.snapshot, query.definition.directory} {
  input_ = start_plan(directory_, query.series_plan, query.series_ownership, true);
  done_ = input_->done() || query.times.first > query.times.last;
  if (query.unplanned_hint != nullptr) {
    context_.indexes_read |= std::uint64_t{1}
                             << (query.unplanned_hint - context.collection.indexes.data());
  }
}

bool SeriesScan::step() {
  const bool found = pull();
  context_.examined.keys += std::exchange(directory_.examined.keys, 0);
  context_.missed_cache |= directory_.missed_cache;
  const std::vector<Index>& indexes = context_.collection.indexes;
  for (std::uint64_t read = std::exchange(directory_.indexes_read, 0); read != 0;
       read &= read - 1) {
    const TableId table = directory_.collection.indexes[std::countr_zero(read)].table;
    const auto place = std::ranges::find(indexes, table, &Index::table) - indexes.begin();
    context_.indexes_read |= std::uint64_t{1} << place;
  }
  return found;
}

bool BucketWork::select(BucketSelection& selection, const Bucket& bucket, Value meta) {
  ++context_.examined.documents;
  ++buckets_;
  rows_ += bucket.rows();
  bytes_ += bucket.document_bytes();
  // Which sends the plan to a worker thread.
  context_.missed_cache |= rows_ > kRowsOnLoop || bytes_ > kBytesOnLoop;
  const bool matches = selection.select(bucket, meta);
  matched_ += matches ? 1 : 0;
  return matches;
}

void BucketWork::describe(Builder& out, Verbosity verbosity, const SeriesQuery& query) const {
  std::vector<query::Filter> tests{query.row_filter};
  for (const ColumnTest& test : query.column_tests) tests.push_back(test.filter);
  describe_filter(out, query::conjunction(tests));
  if (query.times.first != INT64_MIN) out.add("minTime", Date{query.times.first});
  if (query.times.last != INT64_MAX) out.add("maxTime", Date{query.times.last});
  if (query.reach.rows) out.add("limitPerSeries", Value::narrowest(*query.reach.rows));
  out.add("direction", direction_name(query.reach.order));
  describe_count(out, verbosity, "bucketsExamined", buckets_);
  describe_count(out, verbosity, "bucketsMatched", matched_);
}

BucketScan::BucketScan(ScanContext& context, std::shared_ptr<const SeriesQuery> query)
    : Scan("BUCKET_SCAN", std::make_unique<SeriesScan>(context, *query)),
      query_(std::move(query)),
      cursor_(context.snapshot, context.collection.table),
      work_(context),
      selection_(*query_) {}

bool BucketScan::step() {
  if (!in_series_) {
    done_ = input_->done();
    if (done_ || !input_->advance()) return false;
    series_ = static_cast<const SeriesScan&>(*input_).series();
    cursor_.open(series_, query_->times, query_->reach.order);
    sealed_rows_ = 0;
  }
  const auto most = static_cast<std::size_t>(query_->reach.rows.value_or(INT64_MAX));
  if (sealed_rows_ >= most) cursor_.skip_sealed();
  in_series_ = cursor_.next();
  work_.note(cursor_);
  if (!in_series_ || !work_.select(selection_, cursor_.bucket(), series_.meta)) return false;
  // The sealed buckets are one run in time order, and each fresh one is another.
  wanted_ = std::min(selection_.size(), cursor_.is_fresh() ? most : most - sealed_rows_);
  if (!cursor_.is_fresh()) sealed_rows_ += wanted_;
  return true;
}

void BucketScan::describe(Builder& out, Verbosity verbosity) const {
  work_.describe(out, verbosity, *query_);
  describe_count(out, verbosity, "columnsDecoded", selection_.columns_decoded());
}

std::unique_ptr<Scan> scan_measurements(ScanContext& context,
                                        std::shared_ptr<const SeriesQuery> query) {
  return std::make_unique<Unpack>(std::make_unique<BucketScan>(context, std::move(query)),
                                  Unpack::Whole::kUnpacked);
}

RecordStream find_buckets(const Snapshot& snapshot, std::shared_ptr<const Collection> collection,
                          const RecordSearch& search) {
  auto query = std::make_shared<const SeriesQuery>(snapshot, *collection, search);
  auto runner = std::make_unique<ScanRunner>(snapshot, std::move(collection));
  auto buckets = std::make_unique<BucketScan>(runner->context(), std::move(query));
  runner->start(std::make_unique<Unpack>(std::move(buckets), Unpack::Whole::kKept), std::nullopt);
  return RecordStream(std::move(runner));
}

Plan plan_series(std::shared_ptr<const SeriesQuery> query) {
  return {.kind = Plan::Kind::kCustom,
          .start = [query = std::move(query)](
                       ScanContext& context) { return scan_measurements(context, query); },
          .sorted = true,
          .checks_ownership = true};
}

Plan plan_series(const Snapshot& snapshot, const Collection& collection,
                 const RecordSearch& search) {
  const auto query = std::make_shared<const SeriesQuery>(snapshot, collection, search);
  Plan plan = plan_series(query);
  if (search.sort == nullptr) return plan;
  // Within one series, the meta fields that come before the time make no difference.
  const std::size_t most = search.sort->size() == 1 ? kMaxMergedSeries : 1;
  plan.sorted = search.metadata == 0 && query->time_order(*search.sort) &&
                count_series(snapshot, collection, *query, most) <= most;
  if (plan.sorted) {
    plan.start = [query](ScanContext& context) { return merge_measurements(context, query); };
  }
  return plan;
}

}  // namespace ostraca::shard
