#include "shard/index/record_writing.h"

#include <algorithm>

namespace ostraca::shard {
namespace {

// Every push rewrites the tail. When that overflows, it joins the last segment, until that is full.
constexpr std::size_t kTailBytes = std::size_t{1} << 10;
constexpr std::size_t kSegmentBytes = std::size_t{8} << 10;
// How far a segment's size may drift from that, as its elements change, before it is cut afresh.
constexpr std::size_t kDrift = 4;
// Every head repeats the paths, and every segment's key the record's id.
constexpr std::size_t kMaxPathBytes = 256;
constexpr std::size_t kMaxIdBytes = 256;

std::int64_t size_of(DocumentView document) { return std::ssize(document.bytes()); }

struct Candidate {
  std::string path;
  DocumentView elements;
};

void collect_candidates(DocumentView level, const std::string& prefix,
                        std::vector<Candidate>& found) {
  for (const auto& [name, value] : level) {
    if (value.bytes().size() < kLongArrayBytes || found.size() == kMaxLongArrays) continue;
    const bool is_nameable = !name.empty() && name.find('.') == std::string_view::npos &&
                             prefix.size() + name.size() <= kMaxPathBytes;
    if (!is_nameable || (prefix.empty() && name == "_id")) continue;
    const std::string path = prefix + std::string(name);
    if (value.is_array()) found.push_back({path, value.as_document()});
    if (value.is_document()) collect_candidates(value.as_document(), path + '.', found);
  }
}

// A document that has none is stored whole.
std::vector<Candidate> find_candidates(DocumentView document) {
  std::vector<Candidate> found;
  if (document.byte_size() >= kLongArrayBytes) collect_candidates(document, {}, found);
  return found;
}

// Where names repeat, a path leads only to the first.
std::vector<Candidate> find_long_arrays(DocumentView document) {
  std::vector<Candidate> found = find_candidates(document);
  std::erase_if(found, [document](const Candidate& array) {
    return find_at(document, array.path).bytes().data() != array.elements.data();
  });
  return found;
}

bool may_segment(const Collection& collection, const RecordId& id) {
  return collection.segment_table != TableId{} && id.key().size() <= kMaxIdBytes;
}

// The first elements: `count` of them, or fewer if they have reached `bytes` or the end.
Segment front_of(const Segment& rest, std::size_t count, std::size_t bytes) {
  Segment front{.first = rest.first};
  std::size_t size = 0;
  for (; front.count < count && size < std::min(bytes, rest.elements.size()); ++front.count) {
    size += size_of_first(rest.elements.substr(size), 1);
  }
  front.elements = rest.elements.substr(0, size);
  return front;
}

// Writes one record. An array starts with all its unwritten elements in its tail, whose count is
// left out of date until they have been moved into segments.
class SegmentWriter {
 public:
  // `old` holds the record if it is segmented, and is null otherwise.
  SegmentWriter(Writer& writer, const Collection& collection, const RecordId& id, StoredRecord* old)
      : writer_(writer), collection_(collection), id_(id), old_(old) {}

  void store(DocumentView document, std::span<const Candidate> arrays, Rewrite rewrite) {
    Head head;
    for (const Candidate& candidate : arrays) head.arrays.push_back(cut(candidate, rewrite));
    std::string skeleton;
    refill_arrays(document, head.arrays, skeleton, [](const LongArray&) {});
    head.skeleton = DocumentView(skeleton.data());
    put_head(head);
    erase_segments_beyond(head);
  }

  void store(Head head) {
    for (LongArray& array : head.arrays) {
      if (array.tail.elements.size() <= kTailBytes) continue;
      if (array.segments != 0 && array.last_segment_bytes < kSegmentBytes) reopen_last(array);
      empty_tail(array);
    }
    put_head(head);
  }

  // Those of the old head that this one lacks.
  void erase_segments_beyond(const Head& head) {
    if (old_ == nullptr) return;
    for (const LongArray& was : old_->head().arrays) {
      const LongArray* now = head.find(was.path);
      for (std::uint32_t at = now != nullptr ? now->segments : 0; at < was.segments; ++at) {
        writer_.erase(segment_key(collection_.segment_table, id_, was, at));
      }
    }
  }

 private:
  LongArray cut(const Candidate& candidate, Rewrite rewrite) {
    const LongArray* was = old_ != nullptr ? old_->head().find(candidate.path) : nullptr;
    const std::string_view elements = element_bytes(candidate.elements);
    LongArray array{.path = candidate.path,
                    .number = was != nullptr ? was->number : unused_number(),
                    .bytes = static_cast<std::uint32_t>(elements.size()),
                    .tail = {.elements = elements}};
    if (was != nullptr && rewrite == Rewrite::kChangedSegments) follow_old_cuts(array, *was);
    empty_tail(array);
    return array;
  }

  std::uint32_t unused_number() {
    const auto is_used = [this] {
      return old_ != nullptr &&
             std::ranges::count(old_->head().arrays, next_number_, &LongArray::number) != 0;
    };
    while (is_used()) ++next_number_;
    return next_number_++;
  }

  // Segments keep their positions for as long as that suits them, so that a change of one element
  // is a change of one segment.
  void follow_old_cuts(LongArray& array, const LongArray& was) {
    while (array.segments < was.segments) {
      const Segment stored = old_->segment(was, array.segments);
      const std::size_t size = stored.elements.size();
      const bool is_last = array.segments + 1 == was.segments;
      if (is_last && size < kSegmentBytes && array.tail.elements.size() > size + kTailBytes) return;
      if (array.tail.elements.starts_with(stored.elements)) {
        pass(array, stored);
        continue;
      }
      const Segment changed = front_of(array.tail, stored.count, kSegmentBytes * kDrift);
      const bool has_shrunk = !is_last && changed.elements.size() < kSegmentBytes / kDrift;
      if (changed.count < stored.count || has_shrunk) return;
      put_segment(array, changed);
    }
  }

  void reopen_last(LongArray& array) {
    const Segment last = old_->segment(array, --array.segments);
    const std::size_t size = last.elements.size() + array.tail.elements.size();
    char* joined = arena_.allocate(size);
    std::ranges::copy(array.tail.elements, std::ranges::copy(last.elements, joined).out);
    array.tail = {.first = last.first, .elements = {joined, size}};
  }

  void empty_tail(LongArray& array) {
    while (array.tail.elements.size() > kTailBytes) {
      put_segment(array, front_of(array.tail, SIZE_MAX, kSegmentBytes));
    }
    array.tail = front_of(array.tail, SIZE_MAX, SIZE_MAX);
  }

  void put_segment(LongArray& array, const Segment& segment) {
    value_.clear();
    segment.encode(value_);
    writer_.put(segment_key(collection_.segment_table, id_, array, array.segments), value_);
    pass(array, segment);
  }

  static void pass(LongArray& array, const Segment& segment) {
    ++array.segments;
    array.last_segment_bytes = static_cast<std::uint32_t>(segment.elements.size());
    array.tail.first = segment.end();
    array.tail.elements.remove_prefix(segment.elements.size());
  }

  void put_head(const Head& head) {
    head.encode(value_);
    writer_.put(record_key(collection_.table, id_), value_);
  }

  Writer& writer_;
  const Collection& collection_;
  const RecordId& id_;
  StoredRecord* old_;
  std::uint32_t next_number_ = 0;
  std::string value_;
  Arena arena_;
};

// Null unless the record is segmented, which the document shows for most.
StoredRecord* find_head(LockedRecord& record, const Collection& collection, const RecordId& id,
                        DocumentView document) {
  const bool is_found = !find_candidates(document).empty() && record.lock(collection, id);
  return is_found && record.is_segmented() ? &record : nullptr;
}

}  // namespace

RecordId insert_record(Writer& writer, const Collection& collection, DocumentView document) {
  if (document.byte_size() < kLongArrayBytes) return writer.insert_record(collection, document);
  const std::vector<Candidate> arrays = find_long_arrays(document);
  RecordId id = collection.is_clustered() ? collection.clustered_id(document["_id"]) : RecordId();
  if (arrays.empty() || !may_segment(collection, id))
    return writer.insert_record(collection, document);
  if (!id.is_key()) id = RecordId(writer.new_record_number(collection));
  SegmentWriter(writer, collection, id, nullptr).store(document, arrays, Rewrite::kEverything);
  writer.count(collection, 1, size_of(document));
  return id;
}

void replace_record(Writer& writer, const Collection& collection, const RecordId& id,
                    DocumentView old_document, DocumentView new_document, Rewrite rewrite) {
  if (std::max(old_document.byte_size(), new_document.byte_size()) < kLongArrayBytes ||
      !may_segment(collection, id)) {
    return writer.replace_record(collection, id, old_document, new_document);
  }
  LockedRecord record(writer);
  SegmentWriter segments(writer, collection, id, find_head(record, collection, id, old_document));
  const std::vector<Candidate> arrays = find_long_arrays(new_document);
  if (arrays.empty()) {
    segments.erase_segments_beyond({});
    return writer.replace_record(collection, id, old_document, new_document);
  }
  segments.store(new_document, arrays, rewrite);
  writer.count(collection, 0, size_of(new_document) - size_of(old_document));
}

void erase_record(Writer& writer, const Collection& collection, const RecordId& id,
                  DocumentView old_document) {
  writer.erase_record(collection, id, old_document);
  if (old_document.byte_size() < kLongArrayBytes) return;
  LockedRecord record(writer);
  StoredRecord* old = find_head(record, collection, id, old_document);
  SegmentWriter(writer, collection, id, old).erase_segments_beyond({});
}

UpdatedHead::UpdatedHead(const Head& old, DocumentView updated) : updated_(updated), head_(old) {
  skeleton_.reserve(updated.byte_size());
  refill_arrays(updated, old.arrays, skeleton_, [](const LongArray&) {});
  head_.skeleton = DocumentView(skeleton_.data());
  for (LongArray& array : head_.arrays) {
    const DocumentView added = find_at(updated, array.path).as_document();
    if (added.empty()) continue;
    const std::string_view bytes = element_bytes(added);
    const std::size_t size = array.tail.elements.size() + bytes.size();
    char* joined = tails_.allocate(size);
    std::ranges::copy(bytes, std::ranges::copy(array.tail.elements, joined).out);
    array.tail.elements = {joined, size};
    array.tail.count += static_cast<std::uint32_t>(added.count());
    array.bytes += static_cast<std::uint32_t>(bytes.size());
  }
}

bool UpdatedHead::has_outgrown() const {
  return head_.arrays.size() < kMaxLongArrays && !find_long_arrays(head_.skeleton).empty();
}

void replace_head(Writer& writer, const Collection& collection, const RecordId& id,
                  LockedRecord& record, const UpdatedHead& updated) {
  SegmentWriter(writer, collection, id, &record).store(updated.head());
  writer.count(collection, 0, size_of(updated.updated()) - size_of(record.head().skeleton));
}

}  // namespace ostraca::shard
