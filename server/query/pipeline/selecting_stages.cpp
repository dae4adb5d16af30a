#include "server/query/pipeline/selecting_stages.h"

#include <algorithm>
#include <utility>

#include "proto/decimal.h"
#include "proto/error.h"
#include "server/query/decimal_math.h"
#include "server/query/match/searches.h"
#include "server/query/metadata.h"
#include "server/query/skipper.h"

namespace ostraca::query {
namespace {

class MatchSource final : public Source {
 public:
  MatchSource(Filter filter, Opening& opening)
      : Source("MATCH", std::move(opening.input)), filter_(std::move(filter)) {}

 private:
  bool fill(Batch& batch) override {
    const bool more = input().next(batch);
    std::erase_if(batch.rows, [&](const Row& row) { return !filter_.matches(row.document); });
    return more;
  }
  void describe(Builder& out, Verbosity) const override {
    out.add("filter", filter_.to_document());
  }

  Filter filter_;
};

// Asks a source for another number of rows than the batch's owner did.
bool next_at_most(Source& source, Batch& batch, std::int64_t rows) {
  const std::size_t wanted = std::exchange(batch.wanted, static_cast<std::size_t>(rows));
  const bool more = source.next(batch);
  batch.wanted = wanted;
  return more;
}

class SkipSource final : public Source {
 public:
  SkipSource(std::int64_t count, Opening& opening)
      : Source("SKIP", std::move(opening.input)), count_(count) {}

 private:
  bool fill(Batch& batch) override {
    const std::int64_t left = count_ - input().returned();
    if (left <= 0) return input().next(batch);
    const bool more = next_at_most(input(), batch, std::min<std::int64_t>(left, Batch::kMaxRows));
    batch.rows.clear();
    return more;
  }
  void describe(Builder& out, Verbosity) const override {
    out.add("skipAmount", Value::narrowest(count_));
  }

  std::int64_t count_;
};

class LimitSource final : public Source {
 public:
  LimitSource(std::int64_t count, Opening& opening)
      : Source("LIMIT", std::move(opening.input)), count_(count) {}

 private:
  bool fill(Batch& batch) override {
    const auto left = static_cast<std::uint64_t>(count_ - returned());
    const auto wanted = static_cast<std::int64_t>(std::min<std::uint64_t>(left, batch.wanted));
    return next_at_most(input(), batch, wanted) && batch.rows.size() < left;
  }
  void describe(Builder& out, Verbosity) const override {
    out.add("limitAmount", Value::narrowest(count_));
  }

  std::int64_t count_;
};

std::int64_t read_count(const StageSpec& spec, int code) {
  const std::optional<std::int64_t> count = spec.value.to_exact_long();
  if (!count || *count < 0) {
    fail(ErrorCode{code}, "{} takes a whole number that is not negative", spec.name);
  }
  return *count;
}

}  // namespace

std::unique_ptr<Source> MatchStage::open(Opening opening) const {
  return std::make_unique<MatchSource>(filter_, opening);
}

std::unique_ptr<Source> SkipStage::open(Opening opening) const {
  if (auto* skipper = dynamic_cast<Skipper*>(opening.input.get())) skipper->expect_skip(count_);
  return std::make_unique<SkipSource>(count_, opening);
}

std::unique_ptr<Source> LimitStage::open(Opening opening) const {
  return std::make_unique<LimitSource>(count_, opening);
}

std::unique_ptr<Source> SortStage::open(Opening opening) const {
  return make_sort_source(std::move(opening.input), pattern_, limit_, opening.environment,
                          opening.needed);
}

void SortStage::trace_needs(NeededFields& needed) const {
  if (pattern_ != nullptr) pattern_->add_needed_fields(needed);
}

std::optional<Halves> SortStage::halves() const {
  return Halves{shared_from_this(), limit_ ? std::make_shared<LimitStage>(*limit_) : nullptr, true};
}

// Each range keeps its own best rows, in a share of the budget that may not be enough without the
// disk.
std::optional<Halves> SortStage::parallel_halves(const Environment& environment) const {
  constexpr std::int64_t kMaxRowsPerRange = 1024;
  if (!pattern_ || !limit_ || *limit_ > kMaxRowsPerRange || !environment.allows_disk) return {};
  return Halves{shared_from_this(), shared_from_this()};
}

void SortStage::explain(Builder& out) const {
  if (pattern_ == nullptr) {
    out.open_document("$sample").add("size", *limit_).close();
    return;
  }
  out.open_document("$sort").add("sortKey", pattern_->spec());
  if (limit_) out.add("limit", *limit_);
  out.close();
}

void parse_match(const StageSpec& spec) {
  if (spec.document(15959).has("$where")) fail(ErrorCode::kBadValue, "$match cannot use $where");
  Filter filter = parse_scan_filter(spec.value.as_document(), spec.environment);
  if (find_search(filter, Test::kNear) != nullptr) refuse_near();
  const bool has_text = find_search(filter, Test::kText) != nullptr;
  if (has_text && !spec.is_first) {
    fail(ErrorCode{17313}, "A $match with $text must be the first stage of its pipeline");
  }
  if (!has_text && may_read_metadata(spec.value.as_document())) {
    // A filter may be moved into the scan, where there is no metadata yet.
    NeededFields needed;
    filter.add_needed_fields(needed);
    require_metadata(needed.metadata(), set_of(Meta::kSortKey));
  }
  if (!filter.empty()) spec.out.push_back(std::make_shared<MatchStage>(std::move(filter)));
}

void parse_skip(const StageSpec& spec) {
  const std::int64_t count = read_count(spec, 5107200);
  if (count > 0) spec.out.push_back(std::make_shared<SkipStage>(count));
}

void parse_limit(const StageSpec& spec) {
  const std::int64_t count = read_count(spec, 5107201);
  if (count == 0) fail(ErrorCode{15958}, "the limit must be positive");
  spec.out.push_back(std::make_shared<LimitStage>(count));
}

void parse_sort(const StageSpec& spec) {
  auto pattern = std::make_shared<SortPattern>(spec.document(15973), spec.environment.collator);
  spec.out.push_back(std::make_shared<SortStage>(std::move(pattern), std::nullopt));
}

void parse_sample(const StageSpec& spec) {
  Value size;
  for (const auto& [name, value] : spec.document(28745)) {
    if (name != "size") fail(ErrorCode{28748}, "$sample has no option '{}'", name);
    if (!value.is_number()) fail(ErrorCode{28746}, "The size of $sample must be a number");
    size = value;
  }
  if (size.is_missing()) fail(ErrorCode{28749}, "$sample needs a size");
  // A double is truncated, but a decimal is rounded.
  const Decimal rounded =
      decimal_math::quantize(size.to_decimal(), 0, decimal_math::Rounding::kNearestEven);
  if (size.type() == Type::kDecimal && !decimal::is_nan(rounded)) size = rounded;
  if (size.to_long() <= 0) fail(ErrorCode{28747}, "The size of $sample must be positive");
  spec.out.push_back(std::make_shared<SortStage>(nullptr, size.to_long()));
}

}  // namespace ostraca::query
