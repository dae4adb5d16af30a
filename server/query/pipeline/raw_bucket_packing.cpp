#include <algorithm>
#include <string>
#include <utility>
#include <vector>

#include "proto/compare.h"
#include "proto/limits.h"
#include "server/query/pipeline/raw_bucket.h"
#include "server/query/pipeline/stage.h"

namespace ostraca::query {
namespace {

// MongoDB's own limits for a bucket.
constexpr std::size_t kMaxRows = 1000;
constexpr std::size_t kMaxBytes = 125 << 10;
// Fitting a row in may take the product of its fields and the columns, so wider ones stay alone.
constexpr std::size_t kMaxSharedColumns = 2048;
constexpr std::int64_t kMillisPerSecond = 1000;

bool is_container(Value value) { return value.is_document() || value.is_array(); }

// Visits each name of either document with both its values, one of which may be missing.
void for_each_pair(DocumentView left, DocumentView right,
                   FunctionRef<void(std::string_view, Value, Value)> visit) {
  auto next_left = left.begin();
  auto next_right = right.begin();
  const auto both_go_on = [&] { return next_left != left.end() && next_right != right.end(); };
  for (; both_go_on() && next_left->name == next_right->name; ++next_left, ++next_right) {
    visit(next_left->name, next_left->value, next_right->value);
  }
  const bool diverged = both_go_on();
  for (; next_left != left.end(); ++next_left) {
    visit(next_left->name, next_left->value, diverged ? right[next_left->name] : Value());
  }
  for (; next_right != right.end(); ++next_right) {
    if (!diverged || !left.has(next_right->name)) visit(next_right->name, {}, next_right->value);
  }
}

// MongoDB skips buckets by their bounds, which is sound only if each path has one kind of value.
bool are_alike(Value bound, Value value) {
  if (bound.is_missing() || value.is_missing()) return true;
  if (type_rank(bound.type()) != type_rank(value.type())) return false;
  if (!is_container(value)) return true;
  bool alike = true;
  for_each_pair(bound.as_document(), value.as_document(),
                [&alike](std::string_view, Value left, Value right) {
                  alike = alike && are_alike(left, right);
                });
  return alike;
}

// The least or the greatest of a column. That of documents or arrays is taken field by field.
class Bound {
 public:
  Bound(int sign, const Collator* collator) : sign_(sign), collator_(collator) {}

  Value get() const { return value_; }

  void widen(Value value) {
    if (is_container(value) && !get().is_missing()) {
      Builder wider;
      add_wider_fields(get(), value, wider);
      value_ = OwnedValue(Value(value.type(), wider.finish_view().bytes()));
    } else if (exceeds(value, get())) {
      value_ = OwnedValue(value);
    }
  }

 private:
  bool exceeds(Value value, Value bound) const {
    return bound.is_missing() ||
           (!value.is_missing() && sign_ * compare(value, bound, collator_) > 0);
  }

  void add_wider_fields(Value bounds, Value values, Builder& out) const {
    for_each_pair(bounds.as_document(), values.as_document(),
                  [&](std::string_view name, Value bound, Value value) {
                    if (!is_container(bound) || bound.type() != value.type()) {
                      out.add(name, exceeds(value, bound) ? value : bound);
                      return;
                    }
                    add_wider_fields(
                        bound, value,
                        bound.is_array() ? out.open_array(name) : out.open_document(name));
                    out.close();
                  });
  }

  int sign_;
  const Collator* collator_;
  OwnedValue value_;
};

// A bucket that is being filled. Its columns are in an order that agrees with each of its rows.
class OpenBucket {
 public:
  OpenBucket(const TimeSeriesOptions& options, const Collator* collator)
      : options_(options), collator_(collator) {}

  bool empty() const { return rows_ == 0; }

  bool takes(DocumentView row) const {
    const std::int64_t time = time_of(row);
    return rows_ < kMaxRows && bytes_ + row.byte_size() <= kMaxBytes && time >= start_ &&
           __int128{time} - start_ < options_.span_seconds * kMillisPerSecond &&
           meta_of(row).identical(meta_) && fits_columns(row);
  }

  void add(DocumentView row) {
    if (empty()) {
      start_ = rounded_down(time_of(row));
      meta_ = OwnedValue(meta_of(row));
    }
    const std::string position = std::to_string(rows_);
    auto column = columns_.begin();
    for (const auto& [name, value] : row) {
      const auto found = std::ranges::find(column, columns_.end(), name, &Column::name);
      column = found != columns_.end() ? found : columns_.insert(column, new_column(name));
      if (!column->is_meta) {
        column->values.add(position, value);
        column->min.widen(value);
        column->max.widen(value);
      }
      ++column;
    }
    ++rows_;
    bytes_ += row.byte_size();
  }

  // Leaves it empty.
  Document finish() {
    const auto meta = std::ranges::find(columns_, true, &Column::is_meta);
    Builder out;
    out.add("_id", next_id(meta - columns_.begin()));
    if (meta != columns_.end()) columns_.erase(meta);
    out.open_document("control").add("version", 1).open_document("min");
    for (const Column& column : columns_) {
      const bool is_time = options_.time_field.identical(column.name);
      out.add(column.name, is_time ? Date{start_} : column.min.get());
    }
    out.close().open_document("max");
    for (const Column& column : columns_) out.add(column.name, column.max.get());
    out.close().close().add("meta", meta_).open_document("data");
    for (Column& column : columns_) out.add(column.name, column.values.finish_view());
    if (out.close().byte_size() >= kMaxDocumentBytes) {
      fail(ErrorCode::kBSONObjectTooLarge,
           "A measurement of {} bytes does not fit in a bucket document, which holds it three "
           "times; use mongoexport or ostraca backup",
           bytes_);
    }
    columns_.clear();
    has_meta_column_ = false;
    rows_ = bytes_ = 0;
    return out.finish();
  }

 private:
  struct Column {
    std::string name;
    bool is_meta;  // It only holds the place.
    Bound min;
    Bound max;
    Builder values;
  };

  Column new_column(std::string_view name) {
    const bool is_meta = !has_meta_column_ && options_.meta_field.identical(name);
    has_meta_column_ = has_meta_column_ || is_meta;
    return {std::string(name), is_meta, {-1, collator_}, {1, collator_}};
  }

  Value meta_of(DocumentView row) const {
    return options_.meta_field.is_missing() ? Value() : row[options_.meta_field.as_string()];
  }

  std::int64_t time_of(DocumentView row) const {
    const Value time = row[options_.time_field.as_string()];
    if (time.type() != Type::kDate) fail(ErrorCode::kBadValue, "A measurement needs a time");
    return time.as_date().millis;
  }

  std::int64_t rounded_down(std::int64_t time) const {
    const std::int64_t unit = options_.rounding_seconds * kMillisPerSecond;
    const std::int64_t excess = (time % unit + unit) % unit;
    return time < INT64_MIN + excess ? time : time - excess;
  }

  // Whether add() would find every field that has a column, and bring no second kind of value.
  bool fits_columns(DocumentView row) const {
    if (columns_.size() + row.count() > kMaxSharedColumns) return false;
    auto next = columns_.begin();
    bool seeks_meta = true;
    for (const auto& [name, value] : row) {
      const auto found = std::ranges::find(next, columns_.end(), name, &Column::name);
      if (found != columns_.end()) {
        const bool is_meta =
            options_.meta_field.identical(name) && std::exchange(seeks_meta, false);
        if (found->is_meta != is_meta || !are_alike(found->min.get(), value)) return false;
        next = found + 1;
      } else if (std::ranges::count(columns_.begin(), next, name, &Column::name) != 0) {
        return false;
      }
    }
    return true;
  }

  ObjectId next_id(std::ptrdiff_t meta_place) {
    ObjectId id;
    char* const bytes = id.bytes.data();
    store(bytes, big_endian(static_cast<std::uint32_t>(start_ / kMillisPerSecond)));
    store(bytes + RawBucketId::kSerialOffset, ++serial_);
    store(bytes + RawBucketId::kMarkOffset, RawBucketId::kMark);
    store(bytes + RawBucketId::kPlaceOffset,
          static_cast<std::uint16_t>(std::min<std::ptrdiff_t>(meta_place, UINT16_MAX)));
    return id;
  }

  const TimeSeriesOptions options_;
  const Collator* collator_;
  // Each shard and thread counts from a place of its own.
  std::uint64_t serial_ = random_bits();
  std::int64_t start_ = 0;
  OwnedValue meta_;
  std::vector<Column> columns_;
  bool has_meta_column_ = false;
  std::size_t rows_ = 0;
  std::size_t bytes_ = 0;
};

class PackingSource final : public Source {
 public:
  PackingSource(const TimeSeriesOptions& options, Opening opening)
      : Source("PACK_BUCKETS", std::move(opening.input)),
        rows_(input()),
        bucket_(options, opening.environment.collator) {}

 private:
  bool fill(Batch& batch) override {
    for (const Row* row = rows_.peek(); row != nullptr && !batch.full();
         row = rows_.buffered() ? rows_.peek() : nullptr) {
      if (!bucket_.empty() && !bucket_.takes(row->document)) batch.add_copy(bucket_.finish());
      bucket_.add(row->document);
      rows_.pop();
    }
    if (!rows_.exhausted() || batch.full()) return true;
    if (!bucket_.empty()) batch.add_copy(bucket_.finish());
    return false;
  }

  RowReader rows_;
  OpenBucket bucket_;
};

// A scan gives series after series in order of time, so it needs no sort to fill its buckets.
class PackingStage final : public Stage {
 public:
  explicit PackingStage(const StageSpec& spec)
      : Stage(spec.name, spec.value),
        options_(
            TimeSeriesOptions::parse(spec.document(static_cast<int>(ErrorCode::kTypeMismatch)))) {}

  std::unique_ptr<Source> open(Opening opening) const override {
    return std::make_unique<PackingSource>(options_, std::move(opening));
  }
  void trace_needs(NeededFields& needed) const override { needed.add_everything(); }

 private:
  TimeSeriesOptions options_;
};

}  // namespace

void parse_pack_buckets(const StageSpec& spec) {
  spec.environment.note_unstable(spec.name);
  spec.out.push_back(std::make_shared<PackingStage>(spec));
}

}  // namespace ostraca::query
