#include "shard/planner/sample_source.h"

#include <boost/unordered/unordered_flat_map.hpp>
#include <cmath>
#include <random>

#include "server/query/pipeline/selecting_stages.h"
#include "shard/planner/fetcher.h"
#include "shard/planner/runner.h"

namespace ostraca::shard {
namespace {

// Trying a random record id costs about as much as this many steps of a scan.
constexpr std::int64_t kStepsPerDraw = 8;
// Bounds the draws if the totals, which are the latest, promise more than the snapshot holds.
constexpr std::int64_t kMaxIdsPerDocument = 16;
// The shuffle remembers each draw, outside the query's memory budget.
constexpr std::int64_t kMaxExpectedDraws = 1 << 18;

// The record ids from the first document's to the last's. Deletes leave some unused.
struct IdRange {
  std::int64_t first = 0;
  std::int64_t count = 0;
};

IdRange find_ids(const Snapshot& snapshot, TableId table) {
  const auto first = snapshot.scan(table_prefix(table), table_end(table));
  const auto last = snapshot.scan(table_prefix(table), table_end(table), Direction::kDescending);
  if (!first->valid() || !last->valid()) return {};
  const auto low = static_cast<std::int64_t>(trailing_record_id(first->key()));
  return {low, static_cast<std::int64_t>(trailing_record_id(last->key())) - low + 1};
}

// Goes through the ids as if it had given each a random sort key and sorted them. A router merges
// the shards' samples by those keys, so that a shard with more documents supplies more.
class RandomScan final : public Scan {
 public:
  RandomScan(ScanContext& context, IdRange ids)
      : Scan("MULTI_ITERATOR"), context_(context), ids_(ids), fetcher_(context, {}) {}

  // As make_sort_source() draws them for a random order: evenly from all 64-bit integers.
  std::int64_t sort_key() const {
    const double share = std::min(-std::expm1(log_of_share_left_), std::nextafter(1.0, 0.0));
    return static_cast<std::int64_t>(std::ldexp(share - 0.5, 64));
  }

 private:
  bool step() override {
    // The least of the keys that are left.
    log_of_share_left_ -= std::exponential_distribution(static_cast<double>(ids_.count))(random_);
    record_.id = RecordId(ids_.first + draw());
    done_ = ids_.count == 0;
    if (!fetcher_.find(record_.id)) return false;
    ++context_.examined.documents;
    return fetcher_.accept(record_.document);
  }

  // One step of Fisher and Yates's shuffle, on an array of which only the changes are stored.
  std::int64_t draw() {
    const auto at = [this](std::int64_t place) {
      const auto found = moved_.find(place);
      return found == moved_.end() ? place : found->second;
    };
    const std::int64_t last = --ids_.count;
    const std::int64_t place = std::uniform_int_distribution<std::int64_t>(0, last)(random_);
    const std::int64_t drawn = at(place);
    moved_.insert_or_assign(place, at(last));
    return drawn;
  }

  void describe(Builder& out, query::Verbosity verbosity) const override {
    describe_count(out, verbosity, "docsExamined", context_.examined.documents);
  }

  ScanContext& context_;
  IdRange ids_;  // Its count is of those not yet drawn.
  Fetcher fetcher_;
  std::mt19937_64 random_{random_bits()};
  boost::unordered_flat_map<std::int64_t, std::int64_t> moved_;
  double log_of_share_left_ = 0;  // Of the range of sort keys.
};

class SampleSource final : public query::Source {
 public:
  SampleSource(const ReadScope& scope, IdRange ids, std::int64_t size,
               const query::NeededFields& needed)
      : Source("SAMPLE"), runner_(scope.view.snapshot, scope.view.entry.collection) {
    runner_.context().needed = needed;
    Plan plan{.kind = Plan::Kind::kCustom, .start = [this, ids](ScanContext& context) {
                auto scan = std::make_unique<RandomScan>(context, ids);
                random_ = scan.get();
                return scan;
              }};
    runner_.start(start_plan(runner_.context(), std::move(plan), scope.ownership, true), size);
  }

  void explain(Builder& out, query::Verbosity verbosity) const override {
    runner_.scan().explain(out, verbosity);
  }
  query::Examined examined() const override { return runner_.context().examined; }

 private:
  bool fill(query::Batch& batch) override {
    runner_.run([&](const Record& record, bool /*last*/) {
      key_.clear();
      append_key(key_, random_->sort_key());
      batch.add_copy(record.document, key_);
      return !batch.full();
    });
    return !runner_.done();
  }

  ScanRunner runner_;
  const RandomScan* random_ = nullptr;
  std::string key_;
};

// Empty unless the pipeline starts with a $sample of every document.
std::optional<std::int64_t> sample_size(const query::Pipeline& pipeline) {
  const query::ScanRequest* scan = pipeline.scan();
  if (scan == nullptr || !pipeline.has_stages() || scan->filter || scan->sort || scan->limit ||
      scan->metadata != 0 || has_hint(scan->hint)) {
    return std::nullopt;
  }
  const auto* sort = query::stage_as<query::SortStage>(pipeline.stages().front());
  return sort != nullptr && sort->pattern() == nullptr ? sort->limit() : std::nullopt;
}

}  // namespace

std::optional<Shortcut> open_sample(const ReadScope& scope, const query::Pipeline& pipeline) {
  const std::optional<std::int64_t> size = sample_size(pipeline);
  const Collection* collection = scope.view.entry.collection.get();
  if (!size || collection == nullptr || collection->series || collection->id_index().clustered) {
    return std::nullopt;
  }
  const std::int64_t documents = collection->totals->documents;
  const std::int64_t most_draws = std::min(documents / kStepsPerDraw, kMaxExpectedDraws);
  if (*size > most_draws) return std::nullopt;
  const IdRange ids = find_ids(scope.view.snapshot, collection->table);
  if (ids.count == 0 || ids.count > kMaxIdsPerDocument * documents ||
      *size * ids.count / documents > most_draws) {
    return std::nullopt;
  }
  return Shortcut{std::make_unique<SampleSource>(scope, ids, *size, pipeline.scan()->needed),
                  pipeline.without_first(1)};
}

}  // namespace ostraca::shard
