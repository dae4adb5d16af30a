#include "shard/planner/series_source.h"

#include "server/query/pipeline/group_feeder.h"
#include "shard/planner/runner.h"
#include "shard/planner/series_groups.h"

namespace ostraca::shard {
namespace {

// About as much work as a trip to a worker thread does for documents.
constexpr int kBucketsPerFeed = 1024;

class SeriesSource final : public query::Source, public query::GroupFeeder {
 public:
  using Serve = std::function<std::unique_ptr<query::Source>(Plan)>;

  SeriesSource(const ReadScope& scope, const RecordSearch& search, Serve serve)
      : Source("COLUMNS_TO_GROUPS"),
        runner_(scope.view.snapshot, scope.view.entry.collection),
        metadata_(search.metadata),
        query_(std::make_shared<SeriesQuery>(scope.view.snapshot, *scope.view.entry.collection,
                                             search)),
        serve_(std::move(serve)) {}

  bool offer(const std::shared_ptr<const query::GroupSpec>& spec) override {
    // Where only one row of a series is needed, that is quicker still.
    if (rows_ || metadata_ != 0 || query_->reach.rows) return false;
    query_->reach = reach_of_group(*spec, *query_).value_or(query_->reach);
    if (query_->reach.order == Direction::kAscending) groups_ = SeriesGroups::of(spec, *query_);
    if (!groups_) return false;
    auto buckets = std::make_unique<BucketScan>(runner_.context(), query_);
    buckets_ = buckets.get();
    runner_.start(std::move(buckets), std::nullopt);
    return true;
  }

  bool feed(query::GroupTable& table, FunctionRef<bool()> is_full) override {
    int count = 0;
    runner_.run([&](const Record&, bool) {
      groups_->add(*buckets_, table);
      return ++count < kBucketsPerFeed && !is_full();
    });
    return !runner_.done();
  }

  void explain(Builder& out, query::Verbosity verbosity) const override {
    if (!groups_) return rows().explain(out, verbosity);
    out.add("stage", "COLUMNS_TO_GROUPS");
    runner_.scan().explain(out.open_document("inputStage"), verbosity);
    out.close();
  }

  query::Examined examined() const override {
    return rows_ ? rows_->examined() : runner_.context().examined;
  }

 private:
  bool fill(query::Batch& batch) override { return rows().next(batch); }

  query::Source& rows() const {
    if (rows_) return *rows_;
    Plan plan = plan_series(query_);
    plan.metadata = metadata_;
    return *(rows_ = serve_(std::move(plan)));
  }

  ScanRunner runner_;
  query::MetadataSet metadata_;
  std::shared_ptr<SeriesQuery> query_;
  Serve serve_;
  mutable std::unique_ptr<query::Source> rows_;  // Made when it is first needed.
  std::unique_ptr<SeriesGroups> groups_;
  BucketScan* buckets_ = nullptr;
};

}  // namespace

std::unique_ptr<query::Source> open_series(const ReadScope& scope, const RecordSearch& search,
                                           SeriesSource::Serve serve) {
  return std::make_unique<SeriesSource>(scope, search, std::move(serve));
}

}  // namespace ostraca::shard
