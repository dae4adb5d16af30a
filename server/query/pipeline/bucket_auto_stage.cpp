// $bucketAuto sorts its input, cuts that into runs of about equal length, and groups each run.
#include <algorithm>
#include <cmath>
#include <utility>

#include "server/query/expression/frame.h"
#include "server/query/expression/operator.h"
#include "server/query/pipeline/granularity.h"
#include "server/query/pipeline/group_stage.h"
#include "server/query/pipeline/keyed_rows.h"
#include "server/query/pipeline/set_field.h"
#include "server/query/pipeline/stage_source.h"
#include "server/query/pipeline/window/numbers.h"

namespace ostraca::query {
namespace {

constexpr std::string_view kArrivalField = "\x7F$key.arrival";

// These see a bucket's documents in the order of the input, not in that of groupBy.
constexpr std::string_view kPositionalAccumulators[] = {
    "$first", "$firstN", "$last", "$lastN", "$push", "$concatArrays", "$mergeObjects"};

struct BucketAutoSpec {
  StagePtr key;
  StagePtr sort;
  Stages per_bucket;  // They end with the $group.
  bool numbers_rows = false;
  std::int64_t buckets = 0;
  const Granularity* granularity = nullptr;
};

class NumberedRows final : public StreamingSource {
 public:
  explicit NumberedRows(Opening opening) : StreamingSource("NUMBER", opening) {}

 private:
  std::size_t process(std::span<const Row> rows, Batch& out) override {
    copy_with_field(rows.front().document, path_, count_++, built_);
    emit_row(built_, out);
    return 1;
  }

  const FieldPath path_{kArrivalField};
  std::int64_t count_ = 0;
  Builder built_;
};

// Hands out the sorted rows, bucket by bucket. The sort must have read all its input.
class Cutter {
 public:
  Cutter(const BucketAutoSpec& spec, Source& sorted, const Collator* collator)
      : spec_(spec), sorted_(sorted), collator_(collator) {}

  // Asks the sort once, and says whether it has begun to answer.
  bool poll() {
    position_ = 0;
    has_more_ = sorted_.next(rows_);
    return !has_more_ || !rows_.rows.empty();
  }

  // False if no rows are left.
  bool start_bucket(std::int64_t total_rows) {
    const Row* row = peek();
    if (row == nullptr) return false;
    const double share = static_cast<double>(total_rows) / static_cast<double>(spec_.buckets);
    const bool is_last = ++started_ == spec_.buckets;
    rows_owed_ = is_last ? total_rows : std::max<std::int64_t>(std::llround(share), 1);
    lower_ = started_ == 1 ? rounded(key(*row), false) : upper_;
    return true;
  }

  // The bucket's next row, which lasts until the next call, or null.
  const Row* take() {
    const Row* row = peek();
    if (row == nullptr) return nullptr;
    const Value value = key(*row);
    if (rows_owed_ > 0) {
      upper_ = --rows_owed_ == 0 ? rounded(value, true) : OwnedValue();
    } else if (!equal(value, last_, collator_) && compare(value, upper_, collator_) >= 0) {
      return nullptr;
    }
    last_ = OwnedValue(value);
    ++position_;
    return row;
  }

  // The _id of the bucket, once its rows have been taken.
  Document finish_bucket() {
    const Row* next = peek();
    if (next == nullptr) {
      upper_ = rounded(last_, true);
    } else if (spec_.granularity == nullptr || equal(upper_, 0)) {
      upper_ = rounded(key(*next), false);
    }
    return {{"min", lower_}, {"max", upper_}};
  }

 private:
  const Row* peek() {
    while (position_ == rows_.rows.size() && has_more_) poll();
    return position_ < rows_.rows.size() ? &rows_.rows[position_] : nullptr;
  }

  Value key(const Row& row) const {
    const Value value = key_of(row.document);
    if (spec_.granularity != nullptr) Granularity::require_roundable(value);
    return value;
  }

  OwnedValue rounded(Value value, bool upwards) const {
    if (spec_.granularity == nullptr) return OwnedValue(value);
    Arena arena;
    return OwnedValue(spec_.granularity->round(value, upwards, arena));
  }

  const BucketAutoSpec& spec_;
  Source& sorted_;
  const Collator* collator_;
  Batch rows_;
  std::size_t position_ = 0;
  bool has_more_ = true;
  std::int64_t started_ = 0;
  std::int64_t rows_owed_ = 0;
  OwnedValue lower_;
  OwnedValue upper_;
  OwnedValue last_;
};

class BucketRows final : public Source {
 public:
  explicit BucketRows(Cutter& cutter) : Source("BUCKET"), cutter_(cutter) {}

 private:
  bool fill(Batch& batch) override {
    while (!batch.full()) {
      const Row* row = cutter_.take();
      if (row == nullptr) return false;
      batch.add_copy(row->document);
    }
    return true;
  }

  Cutter& cutter_;
};

class BucketAutoSource final : public Source {
 public:
  // `opening.input` is the sort, and `unsorted` lies below it.
  BucketAutoSource(std::shared_ptr<const BucketAutoSpec> spec, const Source& unsorted,
                   Opening opening)
      : Source("BUCKET_AUTO", std::move(opening.input)),
        spec_(std::move(spec)),
        unsorted_(unsorted),
        environment_(opening.environment),
        cutter_(*spec_, input(), environment_.collator) {}

 private:
  bool fill(Batch& batch) override {
    is_sorted_ = is_sorted_ || cutter_.poll();
    while (is_sorted_ && !batch.full()) {
      if (!cutter_.start_bucket(unsorted_.returned())) return false;
      add_bucket(batch);
    }
    return true;
  }

  void add_bucket(Batch& batch) {
    const auto group = open_stages(spec_->per_bucket, {std::make_unique<BucketRows>(cutter_),
                                                       environment_, NeededFields::everything()});
    for_each_row(*group, [&](const Row& totals) {
      built_.add("_id", cutter_.finish_bucket());
      auto field = totals.document.begin();
      while (++field != totals.document.end()) built_.add_raw(field.raw());
      emit_row(built_, batch);
      require_bounded_nesting(batch.rows.back().document);
    });
  }

  std::shared_ptr<const BucketAutoSpec> spec_;
  const Source& unsorted_;
  const Environment& environment_;
  Cutter cutter_;
  bool is_sorted_ = false;
  Builder built_;
};

class BucketAutoStage final : public Stage {
 public:
  BucketAutoStage(const StageSpec& written, BucketAutoSpec spec)
      : Stage(written.name, written.value), spec_(std::move(spec)) {}

  std::unique_ptr<Source> open(Opening opening) const override {
    const Environment& environment = opening.environment;
    NeededFields kept;
    spec_.per_bucket.back()->trace_needs(kept);
    kept.add(kKeyField);
    auto keyed = spec_.key->open({std::move(opening.input), environment, kept});
    if (spec_.numbers_rows)
      keyed = std::make_unique<NumberedRows>(Opening{std::move(keyed), environment, kept});
    const Source& unsorted = *keyed;
    auto sorted = spec_.sort->open({std::move(keyed), environment, kept});
    return std::make_unique<BucketAutoSource>(
        std::shared_ptr<const BucketAutoSpec>(shared_from_this(), &spec_), unsorted,
        Opening{std::move(sorted), environment, opening.needed});
  }
  std::optional<Halves> halves() const override { return only_on_merger(); }
  void trace_needs(NeededFields& needed) const override {
    spec_.per_bucket.back()->trace_needs(needed);
    spec_.key->trace_needs(needed);
  }

 private:
  BucketAutoSpec spec_;
};

std::int64_t read_bucket_count(Value written) {
  if (!written.is_number()) fail(ErrorCode{40241}, "The buckets of $bucketAuto must be a number");
  const std::optional<std::int32_t> count = window::to_exact_int(written);
  if (!count) fail(ErrorCode{40242}, "The buckets of $bucketAuto must be a 32-bit integer");
  if (*count <= 0) fail(ErrorCode{40243}, "$bucketAuto needs at least one bucket");
  return *count;
}

bool depends_on_order(Value output) {
  if (!output.is_document()) return false;
  return std::ranges::any_of(output.as_document(), [](const Element& field) {
    return field.value.is_document() &&
           std::ranges::count(kPositionalAccumulators, field.value.as_document().front().name) != 0;
  });
}

Document group_of(Value output) {
  if (!output.is_missing() && !output.is_document()) {
    fail(ErrorCode{40244}, "The output of $bucketAuto must be an object");
  }
  Builder group;
  group.add("_id", Value::null());
  if (output.is_missing() || output.as_document().empty()) {
    return group.add("count", Document{{"$sum", 1}}).finish();
  }
  return group.add_all(output.as_document()).finish();
}

}  // namespace

void parse_bucket_auto(const StageSpec& stage) {
  static constexpr Signature kBucketAuto{
      40240, 40245, {{{"groupBy", 40246}, {"buckets", 40246}, {"output"}, {"granularity"}}}};
  const auto given = kBucketAuto.read(stage.name, stage.value);
  const Environment& environment = stage.environment;
  if (!is_path_or_operator(given[0])) {
    fail(ErrorCode{40239}, "The groupBy of $bucketAuto must be a field path or an operator");
  }
  BucketAutoSpec spec{.key = make_key_stage(Expression::parse(given[0], environment)),
                      .sort = make_sort_stage({{kKeyField, 1}}, environment),
                      .numbers_rows = depends_on_order(given[2]),
                      .buckets = read_bucket_count(given[1])};
  if (spec.numbers_rows)
    spec.per_bucket.push_back(make_sort_stage({{kArrivalField, 1}}, environment));
  spec.per_bucket.push_back(make_unkey_stage());
  spec.per_bucket.push_back(make_group_stage(group_of(given[2]), environment));
  if (const Value name = given[3]; !name.is_missing()) {
    if (!name.is_string()) fail(ErrorCode{40261}, "A granularity must be a string");
    spec.granularity = &Granularity::find(name.as_string());
  }
  stage.out.push_back(std::make_shared<BucketAutoStage>(stage, std::move(spec)));
}

}  // namespace ostraca::query
