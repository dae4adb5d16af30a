#include "shard/planner/bucket_selection.h"

#include <algorithm>

#include "server/query/match/predicate.h"
#include "shard/planner/column_range.h"

namespace ostraca::shard {

using Kind = Bucket::Place::Kind;

bool BucketSelection::select(const Bucket& bucket, Value meta) {
  bucket_ = bucket;
  meta_ = meta;
  decoded_.clear();
  marks_.clear();
  undecided_.clear();
  is_listed_ = rows_are_open_ = false;
  narrow_to_times();
  if (begin_ >= end_) return false;
  for (const ColumnTest& test : query_.column_tests) {
    const Verdict verdict = apply(test.predicate());
    if (verdict == Verdict::kNone) return false;
    if (verdict == Verdict::kUndecided) undecided_.push_back(&test);
  }
  if (!undecided_.empty() || !query_.row_filter.empty() || query_.row_ownership.filters()) {
    test_rows();
  }
  if (std::ranges::find(marks_, 0) == marks_.end()) return true;
  is_listed_ = true;
  listed_.resize(marks_.size());
  std::size_t count = 0;
  for (std::size_t at = 0; at < marks_.size(); ++at) {
    listed_[count] = static_cast<std::uint32_t>(begin_ + at);
    count += marks_[at];
  }
  listed_.resize(count);
  return count != 0;
}

void BucketSelection::narrow_to_times() {
  begin_ = 0;
  end_ = bucket_->rows();
  if (query_.times.holds(*bucket_)) return;
  const std::span<const std::int64_t> all = times();
  begin_ =
      static_cast<std::size_t>(std::ranges::lower_bound(all, query_.times.first) - all.begin());
  end_ = static_cast<std::size_t>(std::ranges::upper_bound(all, query_.times.last) - all.begin());
}

const Column& BucketSelection::column(std::size_t index) {
  const auto slot = static_cast<std::size_t>(std::ranges::find(decoded_, index) - decoded_.begin());
  if (slot < decoded_.size()) return columns_[slot];
  if (slot == columns_.size()) columns_.emplace_back();
  bucket_->decode(index, columns_[slot]);
  decoded_.push_back(index);
  ++columns_decoded_;
  return columns_[slot];
}

std::span<const std::int64_t> BucketSelection::times() {
  return column(bucket_->find(time_path_).column).integers;
}

DocumentView BucketSelection::build(std::size_t row, Arena& arena) {
  if (query_.needed.needs_nothing()) return {};
  if (!std::exchange(rows_are_open_, true)) {
    if (!rows_) rows_.emplace();
    rows_->open(*bucket_, special_fields(query_.definition), meta_, query_.needed);
  }
  return rows_->build(row, arena);
}

std::span<std::uint8_t> BucketSelection::marks() {
  marks_.resize(end_ - begin_, 1);
  return marks_;
}

BucketSelection::Verdict BucketSelection::apply(const query::Predicate& test) {
  const Bucket::Place place = bucket_->find(test.path);
  if (place.kind == Kind::kRows) return Verdict::kUndecided;
  if (place.kind == Kind::kAbsent) {
    if (!test.path.is_top_level()) return Verdict::kUndecided;
    return query::matches_field(test, {}) ? Verdict::kAll : Verdict::kNone;
  }
  const std::optional<query::NumberRun> summary = bucket_->summary(place.column);
  const Type type = summary ? summary->min.type() : column(place.column).type;
  const Verdict verdict = type == Type::kDouble
                              ? apply_range<double>(place.column, type, test)
                              : apply_range<std::int64_t>(place.column, type, test);
  if (verdict != Verdict::kUndecided || !test.path.is_top_level()) return verdict;
  const Column& values = column(place.column);
  for (std::size_t row = begin_; std::uint8_t& mark : marks()) {
    mark = mark != 0 && query::matches_field(test, values[row]) ? 1 : 0;
    ++row;
  }
  return Verdict::kMarked;
}

template <class Number>
BucketSelection::Verdict BucketSelection::apply_range(std::size_t index, Type type,
                                                      const query::Predicate& test) {
  const std::optional<ColumnRange<Number>> range = ColumnRange<Number>::of(test, type);
  if (!range) return Verdict::kUndecided;
  if (const std::optional<query::NumberRun> summary = bucket_->summary(index)) {
    const auto min = ColumnRange<Number>::number(summary->min);
    const auto max = ColumnRange<Number>::number(summary->max);
    if (max < range->least || min > range->most) return Verdict::kNone;
    if (min >= range->least && max <= range->most) return Verdict::kAll;
  }
  range->unmark_others(ColumnRange<Number>::numbers(column(index)).subspan(begin_), marks());
  return Verdict::kMarked;
}

void BucketSelection::test_rows() {
  if (!rows_) rows_.emplace();
  rows_->open(*bucket_, special_fields(query_.definition), meta_, query_.tested_fields);
  for (std::size_t row = begin_; std::uint8_t& mark : marks()) {
    if (mark != 0 && !matches_row(rows_->build(row, scratch_))) mark = 0;
    ++row;
  }
  scratch_.clear();
}

bool BucketSelection::matches_row(DocumentView document) const {
  const auto passes = [document](const ColumnTest* test) { return test->filter.matches(document); };
  return query_.row_ownership.contains(document) && std::ranges::all_of(undecided_, passes) &&
         query_.row_filter.matches(document);
}

}  // namespace ostraca::shard
