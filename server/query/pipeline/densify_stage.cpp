// $densify: a sort, and then one pass that makes up the documents missing from each partition.
#include <algorithm>
#include <deque>
#include <utility>

#include "proto/fields.h"
#include "server/query/arithmetic.h"
#include "server/query/expression/frame.h"
#include "server/query/expression/names.h"
#include "server/query/key_table.h"
#include "server/query/memory_budget.h"
#include "server/query/pipeline/keyed_rows.h"
#include "server/query/pipeline/set_field.h"
#include "server/query/pipeline/time_unit.h"

namespace ostraca::query {
namespace {

constexpr std::int64_t kMaxMadeDocuments = 500'000;

enum class Extent : std::uint8_t { kFull, kPartition, kExplicit };

struct DensifySpec {
  FieldPath field;
  std::vector<FieldPath> partition_fields;
  Value step;
  std::optional<TimeUnit> unit;
  Extent extent = Extent::kExplicit;
  Value lower;  // For kExplicit. The upper bound is exclusive.
  Value upper;
};

class DensifySource final : public Source {
 public:
  DensifySource(std::shared_ptr<const DensifySpec> spec, Opening& opening)
      : Source("DENSIFY", std::move(opening.input)),
        spec_(std::move(spec)),
        environment_(opening.environment),
        memory_("$densify", environment_.memory_budget_bytes, environment_.memory),
        numbers_(environment_.collator),
        start_(spec_->lower) {
    // An explicit range is filled even if no document comes.
    if (spec_->partition_fields.empty() && spec_->extent == Extent::kExplicit) {
      series_of({}, spec_->lower);
    }
  }

 private:
  struct Series {
    Document fields;  // Those of the partition.
    OwnedValue next;  // The first step that has not been passed.
  };

  bool fill(Batch& batch) override {
    environment_.cooperate();
    if (position_ == input_.rows.size() && input_has_more_) {
      position_ = 0;
      input_has_more_ = input().next(input_);
    }
    while (position_ < input_.rows.size() && pass(input_.rows[position_].document, batch)) {
      ++position_;
    }
    if (position_ < input_.rows.size() || input_has_more_) return true;
    if (spec_->extent == Extent::kPartition) return false;
    for (; finished_ < series_.size(); ++finished_) {
      if (!fill_to_end(series_[finished_], batch)) return true;
    }
    return false;
  }

  // Gives what is missing before the document, and then the document. False if the batch fills.
  bool pass(DocumentView document, Batch& batch) {
    const Value value = spec_->field.lookup(document);
    if (!value.is_nullish()) {
      require_suitable(value);
      Series& series = series_of(document, value);
      while (compare(series.next, value) < 0 && is_in_range(series.next)) {
        if (!make(series, batch)) return false;
      }
      if (equal(series.next, value)) advance(series);
      greatest_ = OwnedValue(value);
    }
    if (batch.full()) return false;
    batch.add_copy(document);
    return true;
  }

  bool fill_to_end(Series& series, Batch& batch) {
    const bool is_full = spec_->extent == Extent::kFull;
    while (is_full ? compare(series.next, greatest_) <= 0 : is_in_range(series.next)) {
      if (!make(series, batch)) return false;
    }
    return true;
  }

  bool is_in_range(Value value) const {
    return spec_->extent != Extent::kExplicit || compare(value, spec_->upper) < 0;
  }

  void require_suitable(Value value) const {
    if (!value.is_number() && value.type() != Type::kDate) {
      fail(ErrorCode{5733201}, "$densify needs numbers or dates, not {}", type_name(value.type()));
    }
    if (value.is_number() == spec_->unit.has_value()) {
      fail(ErrorCode{6053600}, "$densify takes a unit exactly when its field holds dates");
    }
  }

  Series& series_of(DocumentView document, Value value) {
    Document fields;
    for (const FieldPath& path : spec_->partition_fields) {
      const Value part = path.lookup(document);
      if (!part.is_missing()) fields = Document(with_field(fields, path, part));
    }
    const auto [number, is_new] = numbers_.insert(fields);
    if (!is_new) {
      // Under a collation, what is made up is spelled as in the document that follows it.
      series_[number].fields = std::move(fields);
      return series_[number];
    }
    memory_.charge(sizeof(Series) + KeyTable::kBytesPerKey + 2 * fields.byte_size());
    if (start_.get().is_missing() || spec_->extent == Extent::kPartition)
      start_ = OwnedValue(value);
    return series_.emplace_back(Series{std::move(fields), start_});
  }

  bool make(Series& series, Batch& batch) {
    if (batch.full()) return false;
    if (++made_ > kMaxMadeDocuments) {
      fail(ErrorCode{5897900}, "$densify may make no more than {} documents", kMaxMadeDocuments);
    }
    batch.add_copy(with_field(series.fields, spec_->field, series.next));
    require_bounded_nesting(batch.rows.back().document);
    advance(series);
    return true;
  }

  void advance(Series& series) {
    scratch_.clear();
    const Value next = series.next;
    series.next = OwnedValue(spec_->unit ? spec_->unit->add(next.as_date(), spec_->step.to_long())
                                         : add_numbers(next, spec_->step, scratch_));
  }

  DocumentView with_field(DocumentView document, const FieldPath& path, Value value) {
    built_.reset();
    copy_with_field(document, path, value, built_);
    return built_.finish_view();
  }

  std::shared_ptr<const DensifySpec> spec_;
  const Environment& environment_;
  MemoryBudget memory_;
  Batch input_;
  std::size_t position_ = 0;
  bool input_has_more_ = true;
  ValueTable numbers_;
  std::deque<Series> series_;
  std::size_t finished_ = 0;
  OwnedValue start_;  // Of the next new series.
  OwnedValue greatest_;
  std::int64_t made_ = 0;
  Builder built_;
  Arena scratch_;
};

class DensifyStage final : public Stage {
 public:
  DensifyStage(Value written, DensifySpec spec)
      : Stage("$_internalDensify", written), spec_(std::move(spec)) {}

  std::unique_ptr<Source> open(Opening opening) const override {
    return std::make_unique<DensifySource>(
        std::shared_ptr<const DensifySpec>(shared_from_this(), &spec_), opening);
  }
  std::optional<Halves> halves() const override { return only_on_merger(); }
  void trace_needs(NeededFields& needed) const override {
    needed.add(spec_.field.front());
    for (const FieldPath& path : spec_.partition_fields) needed.add(path.front());
  }

 private:
  DensifySpec spec_;
};

void parse_explicit_bounds(DocumentView bounds, DensifySpec& spec) {
  if (bounds.count() != 2) fail(ErrorCode{5733403}, "The bounds of $densify must be two values");
  auto element = bounds.begin();
  spec.lower = element->value;
  spec.upper = (++element)->value;
  if (compare(spec.lower, spec.upper) > 0) {
    fail(ErrorCode{5733402}, "The bounds of $densify must ascend");
  }
  if (spec.lower.type() == Type::kDate) {
    if (spec.upper.type() != Type::kDate) fail(ErrorCode{5733405}, "Both bounds must be dates");
    if (!spec.unit) fail(ErrorCode{5733410}, "Bounds that are dates need a unit");
    return;
  }
  if (!spec.lower.is_number()) fail(ErrorCode{5946800}, "The bounds must be numbers or dates");
  if (spec.unit) fail(ErrorCode{5733409}, "Bounds that are numbers take no unit");
  if (!spec.upper.is_number()) fail(ErrorCode{5733406}, "Both bounds must be numbers");
  if (spec.lower.type() != spec.upper.type() || spec.lower.type() != spec.step.type()) {
    fail(ErrorCode{5876900}, "The bounds and the step of $densify must have one type");
  }
}

void parse_range(const Fields& range, const Environment& environment, DensifySpec& spec) {
  range.allow_only({"step", "unit", "bounds"});
  if (!range.has("step")) range.fail_missing("step");
  spec.step = range["step"];
  if (!spec.step.is_number()) range.fail_type("step", spec.step, "number");
  const Value bounds = range["bounds"];
  if (bounds.is_missing()) range.fail_missing("bounds");
  if (compare(spec.step, 0) <= 0) fail(ErrorCode{5733401}, "The step of $densify must be positive");
  if (range.has("unit")) {
    spec.unit.emplace(range.string("unit"), environment);
    if (!spec.step.to_exact_long()) fail(ErrorCode{6586400}, "A step in time must be whole");
  }
  if (bounds.is_array()) return parse_explicit_bounds(bounds.as_document(), spec);
  if (!bounds.identical("full") && !bounds.identical("partition")) {
    fail(ErrorCode{bounds.is_string() ? 5946802 : 5733404},
         "The bounds of $densify must be 'full', 'partition' or an array");
  }
  spec.extent = bounds.identical("full") ? Extent::kFull : Extent::kPartition;
}

void add_partition_field(std::string_view path, DensifySpec& spec) {
  const std::string_view field = spec.field.dotted();
  if (path.empty() || paths_overlap(path, field)) {
    fail(ErrorCode{is_within(path, field) ? 8993000 : 9554500},
         "$densify cannot both partition by '{}' and fill '{}'", path, field);
  }
  FieldPath parsed = parse_field_path(path);
  if (std::ranges::count(spec.partition_fields, parsed) != 0) return;
  if (spec.partition_fields.size() == kMaxKeyFields) {
    fail(ErrorCode{13103}, "$densify has too many partitionByFields");
  }
  spec.partition_fields.push_back(std::move(parsed));
}

}  // namespace

void parse_densify(const StageSpec& stage) {
  const Fields fields(stage.document(static_cast<int>(ErrorCode::kFailedToParse)), stage.name);
  fields.allow_only({"field", "partitionByFields", "range"});
  DensifySpec spec{.field = parse_field_path(fields.string("field"))};
  parse_range({fields.document("range"), "$densify.range"}, stage.environment, spec);
  for (const std::string_view path : fields.strings("partitionByFields")) {
    add_partition_field(path, spec);
  }
  if (spec.extent == Extent::kPartition && spec.partition_fields.empty()) {
    fail(ErrorCode{5733408}, "The bounds 'partition' need partitionByFields");
  }
  // The full range starts at the least value of any partition, so that one has to come first.
  Builder order;
  if (spec.extent != Extent::kFull) {
    for (const FieldPath& path : spec.partition_fields) order.add(path.dotted(), 1);
  }
  stage.out.push_back(
      make_sort_stage(order.add(spec.field.dotted(), 1).finish(), stage.environment));
  stage.out.push_back(std::make_shared<DensifyStage>(stage.value, std::move(spec)));
}

}  // namespace ostraca::query
