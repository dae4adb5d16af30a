#pragma once

#include <deque>
#include <optional>
#include <span>
#include <vector>

#include "shard/planner/series_query.h"

namespace ostraca::shard {

// The rows of one bucket that a query matches. It decodes only the columns that it has to, and none
// where the summaries decide. Reusing one saves its allocations.
class BucketSelection {
 public:
  explicit BucketSelection(const SeriesQuery& query)
      : query_(query), time_path_(query.definition.time_field) {}

  // False if no row matches. The bucket's bytes and the meta value must last while it is in use.
  bool select(const Bucket& bucket, Value meta);

  std::size_t size() const { return is_listed_ ? listed_.size() : end_ - begin_; }
  // The bucket's row that is the match at this place. They ascend.
  std::size_t row(std::size_t place) const { return is_listed_ ? listed_[place] : begin_ + place; }
  bool is_run() const { return !is_listed_; }  // The rows are neighbours.
  bool is_whole() const { return size() == bucket_->rows(); }

  const Bucket& bucket() const { return *bucket_; }
  const Column& column(std::size_t index);  // Of all rows, until the next select().
  std::span<const std::int64_t> times();
  // With the fields that the query needs.
  DocumentView build(std::size_t row, Arena& arena);

  std::int64_t columns_decoded() const { return columns_decoded_; }

 private:
  enum class Verdict : std::uint8_t { kNone, kAll, kMarked, kUndecided };

  void narrow_to_times();
  Verdict apply(const query::Predicate& test);
  template <class Number>
  Verdict apply_range(std::size_t index, Type type, const query::Predicate& test);
  std::span<std::uint8_t> marks();
  void test_rows();
  bool matches_row(DocumentView document) const;

  const SeriesQuery& query_;
  query::FieldPath time_path_;
  std::optional<Bucket> bucket_;
  Value meta_;

  std::size_t begin_ = 0;
  std::size_t end_ = 0;
  std::vector<std::uint8_t> marks_;  // Empty, or for each row from `begin_`, whether it may match.
  std::vector<const ColumnTest*> undecided_;
  bool is_listed_ = false;
  std::vector<std::uint32_t> listed_;

  std::vector<std::size_t> decoded_;  // Which columns the first of `columns_` are.
  std::deque<Column> columns_;
  std::optional<BucketRows> rows_;
  bool rows_are_open_ = false;
  Arena scratch_;
  std::int64_t columns_decoded_ = 0;
};

}  // namespace ostraca::shard
