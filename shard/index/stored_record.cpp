#include "shard/index/stored_record.h"

#include <algorithm>

#include "proto/validate.h"
#include "server/query/needed_fields.h"
#include "shard/transaction/writer.h"

namespace ostraca::shard {
namespace {

// A cursor spares a lookup and a copy for each segment. That repays its opening in a large array,
// and in a scan, where each record's segments follow the last one's.
constexpr std::uint32_t kSegmentsForCursor = 6;
constexpr std::int64_t kScannedSegmentsForCursor = 32;

// A null without a name.
constexpr std::string_view kFiller{"\x0A\x00", 2};

void append_fillers(std::string& out, std::size_t count) {
  const std::size_t start = out.size();
  out.resize(start + count * kFiller.size());
  for (std::size_t at = start; at < out.size(); at += kFiller.size()) out[at] = kFiller.front();
}

// The bytes of those of the segment's elements whose positions are in [from, to).
std::string_view part_of(const Segment& segment, std::uint32_t from, std::uint32_t to) {
  from = std::max(from, segment.first);
  if (from >= std::min(to, segment.end())) return {};
  std::string_view part = segment.elements;
  part.remove_prefix(size_of_first(part, from - segment.first));
  return to < segment.end() ? part.substr(0, size_of_first(part, to - from)) : part;
}

}  // namespace

// The positions that some windows reach in one array.
struct StoredRecord::Extent {
  Extent(std::span<const query::ArrayWindow> windows, std::uint32_t size) : from(size) {
    for (const auto [start, count] : windows) {
      counts_from_start |= start >= 0 || count == 0;
      counts_from_end |= start < 0 || count == 0;
      const auto first = std::clamp<std::int64_t>(start < 0 ? size + start : start, 0, size);
      const std::int64_t length = std::min(count, size - first);
      if (length == 0) continue;
      from = std::min(from, static_cast<std::uint32_t>(first));
      to = std::max(to, static_cast<std::uint32_t>(first + length));
    }
    to = std::max(from, to);
  }

  std::uint32_t from;
  std::uint32_t to = 0;
  bool counts_from_start = false;
  bool counts_from_end = false;
};

void StoredRecord::hold_head(TableId segment_table, std::string_view key) {
  head_.decode(value_);
  segment_table_ = segment_table;
  id_ = trailing_record_id(key);
}

DocumentView StoredRecord::assemble(const Head& head, const query::NeededFields* needed) {
  const auto is_needed = [needed](const LongArray& array) {
    return needed == nullptr || needed->needs_elements(array.path);
  };
  if (std::ranges::none_of(head.arrays, is_needed)) return head.skeleton;
  assembled_.clear();
  refill_arrays(head.skeleton, head.arrays, assembled_, [&](const LongArray& array) {
    if (!is_needed(array)) return;
    const auto windows = needed != nullptr ? needed->windows(array.path) : std::nullopt;
    if (windows) return append_extent(array, Extent(*windows, array.size()));
    assembled_.reserve(head.skeleton.byte_size() + head.array_bytes());
    append_all(array);
  });
  return DocumentView(assembled_.data());
}

DocumentView StoredRecord::validated() {
  if (!is_segmented()) return validate_document(value_.substr(sizeof(RecordFormat)));
  validate_document(value_.substr(sizeof(RecordFormat)));
  if (head_.array_bytes() > kMaxDocumentBytes) fail_damaged_record();
  const DocumentView document = validate_document(whole().bytes());
  for (const LongArray& array : head_.arrays) {
    if (find_at(document, array.path).as_document().count() != array.size()) fail_damaged_record();
  }
  return document;
}

Segment StoredRecord::segment(const LongArray& array, std::uint32_t ordinal, bool in_run) {
  const std::string key = segment_key(segment_table_, id_, array, ordinal);
  return Segment::decode(read_segment(key, in_run ? array.segments : 0));
}

// Segments hold about as many elements each, so the first guess is usually right.
Segment StoredRecord::find_segment(const LongArray& array, std::uint32_t position,
                                   std::uint32_t& ordinal) {
  struct Bound {
    std::uint32_t ordinal = 0;
    std::uint32_t position = 0;
  };
  Bound low;
  Bound high{array.segments, array.tail.first};
  while (low.ordinal < high.ordinal) {
    ordinal = low.ordinal + std::uint64_t{position - low.position} * (high.ordinal - low.ordinal) /
                                (high.position - low.position);
    const Segment guess = segment(array, ordinal);
    if (position < guess.first) {
      high = {ordinal, guess.first};
    } else if (position >= guess.end()) {
      low = {ordinal + 1, guess.end()};
    } else {
      return guess;
    }
  }
  fail_damaged_record();
}

void StoredRecord::append_all(const LongArray& array) {
  const std::size_t start = assembled_.size();
  std::uint32_t position = 0;
  for (std::uint32_t ordinal = 0; ordinal <= array.segments; ++ordinal) {
    const Segment next = ordinal < array.segments ? segment(array, ordinal, true) : array.tail;
    if (next.first != position) fail_damaged_record();
    position = next.end();
    assembled_.append(next.elements);
  }
  if (assembled_.size() - start != array.bytes) fail_damaged_record();
}

void StoredRecord::append_extent(const LongArray& array, const Extent& extent) {
  const auto [from, to, counts_from_start, counts_from_end] = extent;
  if (counts_from_start) append_fillers(assembled_, from);
  if (from < std::min(to, array.tail.first)) {
    std::uint32_t ordinal = 0;
    Segment next = find_segment(array, from, ordinal);
    assembled_.append(part_of(next, from, to));
    while (next.end() < to && ++ordinal < array.segments) {
      next = segment(array, ordinal);
      assembled_.append(part_of(next, from, to));
    }
  }
  assembled_.append(part_of(array.tail, from, to));
  if (counts_from_end) append_fillers(assembled_, array.size() - to);
}

bool RecordReader::find(const RecordId& id) {
  const std::string key = record_key(collection_.table, id);
  if (!snapshot_.get(key, record_)) return false;
  is_scanning_ = false;
  hold(collection_.segment_table, key, record_);
  return true;
}

std::string_view RecordReader::read_segment(const std::string& key, std::uint32_t run) {
  const bool is_long_scan =
      is_scanning_ && run != 0 && ++segments_in_runs_ > kScannedSegmentsForCursor;
  if ((run >= kSegmentsForCursor || is_long_scan) && walk_to(key)) return segments_->value();
  if (snapshot_.get(key, segment_)) return segment_;
  snapshot_.require_live(collection_.segment_table);
  fail_damaged_record();
}

bool RecordReader::walk_to(const std::string& key) {
  const TableId table = collection_.segment_table;
  const auto is_there = [&] { return segments_->valid() && segments_->key() == key; };
  if (segments_ && segments_->valid() && segments_->key() < key) {
    segments_->next();
    if (!is_there()) segments_->seek(key);
  } else if (!segments_ || !is_there()) {
    // A cursor would wait for transactions that have changed other documents.
    if (snapshot_.has_undecided(table)) return false;
    segments_ = snapshot_.scan(key, table_end(table));
  }
  return is_there();
}

bool LockedRecord::lock(const Collection& collection, const RecordId& id) {
  const std::string key = record_key(collection.table, id);
  writer_.lock(key);
  if (!writer_.read(key, record_)) return false;
  hold(collection.segment_table, key, record_);
  return true;
}

// If the table has been dropped, the step is redone and this error goes unseen.
std::string_view LockedRecord::read_segment(const std::string& key, std::uint32_t /*run*/) {
  if (!writer_.read(key, segment_)) fail_damaged_record();
  return segment_;
}

}  // namespace ostraca::shard
