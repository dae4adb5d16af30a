#include "shard/planner/scan_source.h"

#include <algorithm>

#include "server/query/blank_rows.h"
#include "server/query/match/searches.h"
#include "server/query/pipeline/sort_pattern.h"
#include "server/query/skipper.h"
#include "shard/planner/divided_scan.h"
#include "shard/planner/runner.h"
#include "shard/planner/series_source.h"

namespace ostraca::shard {
namespace {

using query::Batch;
using query::BlankRows;
using query::Verbosity;

// A smaller document is copied whole faster than its fields are picked out.
constexpr std::size_t kMinTrimmedBytes = 512;

class PlanSource final : public query::Source, public query::Skipper, private query::Pausable {
 public:
  PlanSource(const ReadScope& scope, Plan plan, const query::ScanRequest& request,
             query::MemoryAccount* memory = nullptr)
      : Source("LIMIT"),
        runner_(scope.view.snapshot, scope.view.entry.collection),
        pausables_(plan.kind == Plan::Kind::kId ? nullptr : scope.pausables) {
    runner_.context().needed = request.needed;
    if (request.sort) request.sort->add_needed_fields(runner_.context().needed);
    // A lone record is not copied, so it need not be trimmed.
    needed_ = plan.kind == Plan::Kind::kId ? query::NeededFields::everything() : request.needed;
    if (plan.sorted) {
      limit_ = request.limit;
      if (request.wants_sort_keys) sort_ = request.sort;
    } else {
      request.sort->add_needed_fields(needed_);
    }
    covered_ = plan.covered;
    keys_decide_ = plan.kind == Plan::Kind::kIndexes && plan.residual.empty() &&
                   plan.metadata == 0 && !scope.ownership.filters();
    runner_.context().memory = memory;
    const bool needs_documents = !needed_.needs_nothing() || sort_ != nullptr;
    runner_.start(start_plan(runner_.context(), std::move(plan), scope.ownership, needs_documents),
                  limit_);
    if (pausables_ != nullptr) pausables_->add(*this);
  }

  ~PlanSource() override {
    if (pausables_ != nullptr) pausables_->remove(*this);
  }

  void explain(Builder& out, Verbosity verbosity) const override {
    if (!limit_) return runner_.scan().explain(out, verbosity);
    Source::explain(out, verbosity);
    out.add("limitAmount", Value::narrowest(*limit_));
    runner_.scan().explain(out.open_document("inputStage"), verbosity);
    out.close();
  }

  query::Examined examined() const override { return runner_.context().examined; }
  bool is_covered() const override { return covered_; }

  void expect_skip(std::int64_t rows) override {
    skipped_ = rows;
    if (keys_decide_) runner_.context().fetches_to_spare = rows;
  }

 private:
  bool fill(Batch& batch) override {
    runner_.run([&](const Record& record, bool last) {
      if (returned() + std::ssize(batch.rows) < skipped_) {
        batch.rows.emplace_back();
        return !batch.full();
      }
      lends_row_ = last && batch.rows.empty() && returned() == 0;
      query::Row row{lends_row_ ? record.document : keep(record.document, batch.arena)};
      if (sort_) {
        sort_key_.clear();
        sort_->append_key(sort_key_, record.document);
        row.sort_key = batch.arena.copy_bytes(sort_key_);
      }
      batch.rows.push_back(row);
      return !batch.full();
    });
    return !runner_.done();
  }

  void pause() override {
    if (!lends_row_) runner_.close_cursors();
  }

  DocumentView keep(DocumentView document, Arena& arena) {
    if (needed_.needs_nothing()) return {};
    if (needed_.needs_everything() || document.byte_size() < kMinTrimmedBytes) {
      return arena.copy_document(document);
    }
    if (!trimmed_) trimmed_.emplace();
    trimmed_->reset();
    needed_.copy_needed(document, *trimmed_);
    return arena.copy_document(trimmed_->finish_view());
  }

  ScanRunner runner_;
  query::Pausables* pausables_;
  bool lends_row_ = false;  // Its one row lies in the scan.
  query::NeededFields needed_;
  std::optional<std::int64_t> limit_;
  std::shared_ptr<const query::SortPattern> sort_;  // Set if the rows carry their keys.
  bool covered_ = false;
  bool keys_decide_ = false;  // Which records match is known without their documents.
  std::int64_t skipped_ = 0;
  std::string sort_key_;
  std::optional<Builder> trimmed_;
};

std::unique_ptr<query::Source> serve(const ReadScope& scope, Plan plan,
                                     const query::ScanRequest& request,
                                     const query::Environment& environment) {
  const bool sorted = plan.sorted;
  auto source = std::make_unique<PlanSource>(scope, std::move(plan), request, environment.memory);
  if (sorted) return source;
  return query::make_sort_source(std::move(source), request.sort, request.limit, environment,
                                 request.needed);
}

bool counts_everything(const RecordSearch& search, const query::ScanRequest& request) {
  return request.needed.needs_nothing() && search.filter.empty() && search.sort == nullptr &&
         !has_hint(search.hint) && !search.has_key_range() && !search.ownership.filters();
}

}  // namespace

std::unique_ptr<query::Source> open_scan(const ReadScope& scope, const query::ScanRequest& request,
                                         const query::Environment& environment,
                                         std::vector<std::unique_ptr<query::Source>>* rejected) {
  const Collection* collection = scope.view.entry.collection.get();
  if (collection == nullptr && request.filter) query::check_search_of_nothing(*request.filter);
  if (collection == nullptr) return std::make_unique<BlankRows>("EOF", 0);

  const RecordSearch search{.filter = request.filter ? *request.filter : query::Filter(),
                            .sort = request.sort.get(),
                            .hint = request.hint,
                            .ownership = scope.ownership,
                            .limit = request.limit,
                            .collator = environment.collator,
                            .needed = &request.needed,
                            .min = request.min,
                            .max = request.max,
                            .distinct_paths = request.distinct_paths,
                            .metadata = request.metadata};
  if (scope.latest && counts_everything(search, request)) {
    const std::int64_t count = collection->totals->documents;
    return std::make_unique<BlankRows>("RECORD_STORE_FAST_COUNT",
                                       std::min(count, request.limit.value_or(count)));
  }

  if (collection->series && !request.sort && !request.limit) {
    return open_series(scope, search, [scope, request](Plan plan) {
      return std::make_unique<PlanSource>(scope, std::move(plan), request);
    });
  }

  std::vector<Plan> losers;
  Plan plan = choose_plan(scope.view.snapshot, *collection, search, rejected ? &losers : nullptr);
  if (plan.kind == Plan::Kind::kCollection) ++collection->totals->scans;
  for (Plan& loser : losers) {
    rejected->push_back(serve(scope, std::move(loser), request, environment));
  }
  // Explain shows the counts of one scan, so it gets one.
  if (rejected == nullptr && is_worth_dividing(*collection, plan, request, environment)) {
    const auto open = [plan, request](const ReadScope& range) {
      return std::make_unique<PlanSource>(range, plan, request);
    };
    return open_divided(scope, open, request, environment);
  }
  return serve(scope, std::move(plan), request, environment);
}

}  // namespace ostraca::shard
