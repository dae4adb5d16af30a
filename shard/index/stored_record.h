#pragma once

#include <memory>
#include <optional>
#include <string>

#include "shard/catalog/collection.h"
#include "shard/storage/segments.h"
#include "shard/storage/snapshot.h"

namespace ostraca::query {
class NeededFields;
}

// The one way from a record to its document, which may be stored in segments.
namespace ostraca::shard {

class Writer;

// Holds one record at a time. A document that it gives lasts until its next call, and a head until
// it takes another record. Reading segments may suspend, and throws if their table is gone.
class StoredRecord {
 public:
  virtual ~StoredRecord() = default;
  StoredRecord(const StoredRecord&) = delete;
  StoredRecord& operator=(const StoredRecord&) = delete;

  bool is_segmented() const { return value_[0] != static_cast<char>(RecordFormat::kWholeDocument); }
  const Head& head() const { return head_; }  // If it is segmented.

  DocumentView whole() { return is_segmented() ? assemble(head_, nullptr) : plain(); }
  // Every field is there, but a long array has only the elements that are needed. Nulls stand in
  // for others where that keeps those at their distance from the end that they are counted from.
  DocumentView with(const query::NeededFields& needed) {
    return is_segmented() ? assemble(head_, &needed) : plain();
  }
  // The same for a head that has this record's segments. Null needs everything.
  DocumentView assemble(const Head& head, const query::NeededFields* needed);
  // The whole document. It trusts none of the bytes, and throws Error for any damage.
  DocumentView validated();
  // One of an array's segments, which lasts until the next is read.
  Segment segment(const LongArray& array, std::uint32_t ordinal, bool in_run = false);

 protected:
  StoredRecord() = default;

  // The bytes must last as long as the record is held.
  void hold(TableId segment_table, std::string_view key, std::string_view value) {
    value_ = value;
    if (value.empty() || is_segmented()) [[unlikely]]
      hold_head(segment_table, key);
  }
  // The result lasts until the next call. `run` is the number of its array's segments if they are
  // all being read in order, and otherwise zero.
  virtual std::string_view read_segment(const std::string& key, std::uint32_t run) = 0;

 private:
  struct Extent;

  DocumentView plain() const { return DocumentView(value_.data() + sizeof(RecordFormat)); }
  void hold_head(TableId segment_table, std::string_view key);
  Segment find_segment(const LongArray& array, std::uint32_t position, std::uint32_t& ordinal);
  void append_all(const LongArray& array);
  void append_extent(const LongArray& array, const Extent& extent);

  std::string_view value_;
  Head head_;
  TableId segment_table_{};
  RecordId id_;
  std::string assembled_;
};

// Reads a collection's records from a snapshot. Both must outlive it.
class RecordReader final : public StoredRecord {
 public:
  RecordReader(const Snapshot& snapshot, const Collection& collection)
      : snapshot_(snapshot), collection_(collection) {}

  // Holds that record, if there is one.
  bool find(const RecordId& id);
  // Holds the record that a cursor of the same snapshot is at, until that moves.
  void take(const Cursor& records) {
    is_scanning_ = true;
    hold(collection_.segment_table, records.key(), records.value());
  }

  std::optional<DocumentView> read(const RecordId& id) {
    return find(id) ? std::optional(whole()) : std::nullopt;
  }
  DocumentView read(const Cursor& records) {
    take(records);
    return whole();
  }

  bool missed_cache() const { return segments_ && segments_->missed_cache(); }  // As a Cursor's.

 private:
  std::string_view read_segment(const std::string& key, std::uint32_t run) override;
  bool walk_to(const std::string& key);

  const Snapshot& snapshot_;
  const Collection& collection_;
  std::string record_;
  std::string segment_;
  std::unique_ptr<Cursor> segments_;
  std::int64_t segments_in_runs_ = 0;
  bool is_scanning_ = false;
};

// Reads the newest versions of records, inside a Writer's step.
class LockedRecord final : public StoredRecord {
 public:
  explicit LockedRecord(Writer& writer) : writer_(writer) {}

  // Locks that record, and holds it if it exists.
  bool lock(const Collection& collection, const RecordId& id);

 private:
  std::string_view read_segment(const std::string& key, std::uint32_t run) override;

  Writer& writer_;
  std::string record_;
  std::string segment_;
};

}  // namespace ostraca::shard
