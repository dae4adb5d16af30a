#pragma once

#include <cstdint>
#include <string_view>

#include "shard/bucket/bucket.h"
#include "shard/bucket/codec/stream.h"

// A bucket is:
//   kFormat, the count of rows, the first time, the last less the first, and the rows' BSON size;
//   a section of shapes: a dictionary of each row's Tokens;
//   a section of strays: empty, or a column with a document for each row;
//   the count of fields, and a FieldEntry for each.
// The fields form a tree, in which a parent comes before its children, and the time first of all.
// A *stray* is an element that has no column: it repeats a name, or came when the tree was full.
namespace ostraca::shard::codec {

static_assert(kMaxBucketRows <= kMaxValues);

inline constexpr std::uint8_t kFormat = 0x10;
inline constexpr std::size_t kMaxFields = kMaxValues;
// Documents and arrays within more than these are kept whole.
inline constexpr std::size_t kMaxDepth = 8;
inline constexpr std::size_t kNoField = kMaxFields;  // The parent of a top-level field.

inline void put_header(Buffer& out, std::size_t rows, Date first, Date last,
                       std::uint64_t document_bytes) {
  const std::uint64_t start = first.millis;
  out.put(kFormat);
  put_varint(out, rows);
  put_signed(out, start);
  put_varint(out, last.millis - start);
  put_varint(out, document_bytes);
}

// One step in writing a row.
struct Token {
  enum class Kind : std::uint8_t {
    kClose,  // The end of a document or an array.
    kMeta,
    kStray,  // The row's next.
    // These have a field.
    kValue,
    kDocument,
    kArray,
  };
  static constexpr std::size_t kPlainKinds = 3;
  static constexpr std::size_t kFieldKinds = 3;

  void put(Buffer& out) const {
    put_varint(out, static_cast<std::size_t>(kind) + kFieldKinds * field);
  }
  static Token get(Reader& in) {
    const std::uint64_t code = in.get_varint();
    if (code < kPlainKinds) return {static_cast<Kind>(code)};
    const std::uint64_t field = (code - kPlainKinds) / kFieldKinds;
    return {static_cast<Kind>(code - kFieldKinds * field), field};
  }

  Kind kind;
  std::size_t field = 0;
};

struct FieldEntry {
  // In some row the field is...
  static constexpr std::uint8_t kBranches = 1;  // a document whose elements are fields;
  static constexpr std::uint8_t kOpaque = 2;    // an array, or a document that is kept whole.

  void put(Buffer& out) const {
    put_varint(out, parent == kNoField ? 0 : parent + 1);
    out.put(flags);
    put_section(out, name);
    put_varint(out, count);
    put_section(out, column);
  }
  static FieldEntry get(Reader& in) {
    const std::size_t parent = in.get_count(0, kMaxFields);
    return {parent == 0 ? kNoField : parent - 1, in.get<std::uint8_t>(), in.get_section(),
            in.get_count(0, kMaxBucketRows), in.get_section()};
  }

  std::size_t parent = kNoField;
  std::uint8_t flags = 0;
  std::string_view name;
  std::size_t count = 0;    // Of the rows whose shapes have a kValue for it.
  std::string_view column;  // Empty if there are none.
};

// What follows the header.
struct Body {
  explicit Body(std::string_view bytes)
      : fields(bytes),
        shapes(fields.get_section()),
        strays(fields.get_section()),
        field_count(fields.get_count(1, kMaxFields)) {}

  Reader fields;  // At the first entry.
  std::string_view shapes;
  std::string_view strays;
  std::size_t field_count;
};

}  // namespace ostraca::shard::codec
