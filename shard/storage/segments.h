#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "proto/function_ref.h"
#include "shard/storage/keys.h"

// How a document with long arrays is stored. Its record is a head: the format byte, the skeleton,
// which is the document with those arrays left empty, and a LongArray for each. An array's last few
// elements are in the head too, and the others in segments, in a table of their own.
//
// Elements keep their BSON bytes, names included, so the whole document is put together by copying.
// A head lists no segments, so its size does not grow with an array's. Every change of a segment
// comes with one of its head, whose lock and version therefore stand for the whole document.
namespace ostraca::shard {

// An array of this size is segmented, so no smaller document is.
inline constexpr std::size_t kLongArrayBytes = std::size_t{4} << 10;
inline constexpr std::size_t kMaxLongArrays =
    32;  // In one document; any more stay in its skeleton.

// Neighbouring elements of an array. A stored one is its two numbers and then the elements.
struct Segment {
  std::uint32_t first = 0;  // The position in the array.
  std::uint32_t count = 0;
  std::string_view elements;

  std::uint32_t end() const { return first + count; }

  static Segment decode(std::string_view value);
  void encode(std::string& value) const;
};

struct LongArray {
  std::string_view path;       // Dotted. It leads through embedded documents alone.
  std::uint32_t number = 0;    // No other array of the record has it.
  std::uint32_t segments = 0;  // Their ordinals count from 0.
  std::uint32_t last_segment_bytes = 0;
  std::uint32_t bytes = 0;  // Of all the elements.
  Segment tail;             // The elements that follow the segments'.

  std::uint32_t size() const { return tail.end(); }
};

// Refers to bytes that someone else owns.
struct Head {
  DocumentView skeleton;
  std::vector<LongArray> arrays;  // In the order in which they come in the document.

  const LongArray* find(std::string_view path) const;  // Null if it is no long array's.
  std::size_t array_bytes() const;                     // What the skeleton lacks.

  // Each takes a record's whole value.
  void decode(std::string_view value);
  void encode(std::string& value) const;
};

std::string segment_key(TableId table, const RecordId& id, const LongArray& array,
                        std::uint32_t ordinal);

// The value at a LongArray's path.
Value find_at(DocumentView document, std::string_view path);
// A document's or an array's bytes, less its size and its terminator.
std::string_view element_bytes(DocumentView document);
// The size of the first `count` elements of some such bytes, or of all if there are fewer.
std::size_t size_of_first(std::string_view elements, std::size_t count);

// Appends a copy of the document to `out`, in which each of the arrays has the elements that `fill`
// appends for it in place of its own.
void refill_arrays(DocumentView document, std::span<const LongArray> arrays, std::string& out,
                   FunctionRef<void(const LongArray&)> fill);

[[noreturn]] void fail_damaged_record();

}  // namespace ostraca::shard
