#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "proto/arena.h"
#include "server/query/expression/number_run.h"

// A bucket holds measurements of one series in time order, a compressed column for each field,
// and gives back the very bytes that it was given. Of the meta field it keeps only the position.
namespace ostraca::query {
class FieldPath;
class NeededFields;
}  // namespace ostraca::query

namespace ostraca::shard {

inline constexpr std::size_t kMaxBucketRows = 1024;

// The top-level fields that a collection's options name. `meta` is empty if there is none.
struct SpecialFields {
  std::string_view time;
  std::string_view meta;
};

// Reusing one saves its allocations.
class BucketEncoder {
 public:
  BucketEncoder();
  ~BucketEncoder();

  // Appends a bucket of 1 to kMaxBucketRows documents. In each, the first field with the time's
  // name is a date, and these ascend. The first with the meta's name is identical in all, or
  // absent.
  void encode(std::span<const DocumentView> rows, SpecialFields fields, Buffer& out);

 private:
  struct Impl;
  std::unique_ptr<Impl> impl_;
};

// One field's values, a slot for each row. Reusing one saves its allocations.
struct Column {
  // The type of every row if that is int, long or date, and `integers` is filled, or double, and
  // `reals` is. Otherwise kMissing, and `values` is filled.
  Type type = Type::kMissing;
  std::vector<std::int64_t> integers;
  std::vector<double> reals;
  std::vector<Value> values;  // They refer to the bucket or the arena, and may be missing.
  Arena arena;

  Value operator[](std::size_t row) const {
    switch (type) {
      case Type::kDouble: return reals[row];
      case Type::kInt: return static_cast<std::int32_t>(integers[row]);
      case Type::kLong: return integers[row];
      case Type::kDate: return Date{integers[row]};
      default: return values[row];
    }
  }
};

// An encoded bucket, whose bytes someone else owns. Making one reads only the header.
// Damaged bytes throw Error(UnsupportedFormat), here or later.
class Bucket {
 public:
  // Where a path's values are.
  struct Place {
    enum class Kind : std::uint8_t {
      kAbsent,  // No row has a value there, by any reading of the path.
      kColumn,  // Every row's one value is in `column`, or it has none. No array is on the way.
      kRows,    // Only the rows can tell.
    };
    Kind kind = Kind::kAbsent;
    std::size_t column = 0;
  };

  explicit Bucket(std::string_view bytes);

  std::size_t rows() const { return rows_; }
  Date first_time() const { return first_time_; }
  Date last_time() const { return last_time_; }
  std::int64_t document_bytes() const { return document_bytes_; }  // Of all the rows as BSON.

  // The path must not lie within the meta field.
  Place find(const query::FieldPath& path) const;
  // Only a column whose rows all have one of Column's four types, and no NaN, may have one.
  std::optional<query::NumberRun> summary(std::size_t column) const;
  void decode(std::size_t column, Column& out) const;

  // These copy it without decoding. The first is for a meta value that gives the rows this size.
  Buffer resized(std::int64_t document_bytes) const;
  // The copy can only be read by BucketRows, and only for those fields.
  Buffer excerpt(const query::NeededFields& needed) const;

 private:
  friend class BucketRows;

  std::string_view bytes_;
  std::size_t rows_ = 0;
  Date first_time_;
  Date last_time_;
  std::int64_t document_bytes_ = 0;
};

// Rebuilds a bucket's documents. Reusing one saves its allocations.
class BucketRows {
 public:
  BucketRows();
  ~BucketRows();

  // Decodes the columns that hold what is needed, and leaves the other fields out of the rows.
  // The bucket's bytes and `meta` must last while rows are read.
  void open(const Bucket& bucket, SpecialFields fields, Value meta,
            const query::NeededFields& needed);
  DocumentView build(std::size_t row, Arena& arena) const;

 private:
  struct Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace ostraca::shard
