#include "shard/bucket/bucket.h"

#include <algorithm>
#include <bitset>
#include <limits>

#include "server/query/field_path.h"
#include "server/query/needed_fields.h"
#include "shard/bucket/codec/column.h"
#include "shard/bucket/codec/dictionary.h"
#include "shard/bucket/codec/layout.h"

namespace ostraca::shard {
namespace {

using codec::FieldEntry;
using codec::Token;

FieldEntry entry_of(codec::Body body, std::size_t field) {
  codec::require_intact(field < body.field_count);
  for (std::size_t skipped = 0; skipped < field; ++skipped) FieldEntry::get(body.fields);
  return FieldEntry::get(body.fields);
}

bool has_value_of(std::string_view shape, std::size_t field) {
  for (codec::Reader in(shape); !in.done();) {
    const Token token = Token::get(in);
    if (token.kind == Token::Kind::kValue && token.field == field) return true;
  }
  return false;
}

// Moves a field's `count` values to the rows that have them.
void spread(std::string_view shapes, std::size_t field, std::size_t count, std::size_t rows,
            Column& column) {
  codec::Scratch<bool> has_value;
  std::size_t shape_count = 0;
  codec::Scratch<std::int64_t> shape_of;
  codec::Reader in(shapes);
  codec::get_dictionary(
      in, [&](std::string_view shape) { has_value[shape_count++] = has_value_of(shape, field); },
      {shape_of.data(), rows}, column.arena);
  column.values.resize(rows);
  for (std::size_t row = rows; row-- > 0;) {
    const bool present = has_value[shape_of[row]];
    codec::require_intact(!present || count > 0);
    column.values[row] = present ? column[--count] : Value();
  }
  column.type = Type::kMissing;
}

}  // namespace

Bucket::Bucket(std::string_view bytes) {
  codec::Reader in(bytes);
  codec::require_intact(in.get<std::uint8_t>() == codec::kFormat);
  rows_ = in.get_count(1, kMaxBucketRows);
  const std::uint64_t first = in.get_signed();
  first_time_ = Date{static_cast<std::int64_t>(first)};
  last_time_ = Date{static_cast<std::int64_t>(first + in.get_varint())};
  document_bytes_ =
      static_cast<std::int64_t>(in.get_count(0, std::numeric_limits<std::int64_t>::max()));
  bytes_ = in.rest();
}

Bucket::Place Bucket::find(const query::FieldPath& path) const {
  codec::Body body(bytes_);
  std::size_t parent = codec::kNoField;
  std::size_t depth = 0;
  for (std::size_t field = 0; field < body.field_count; ++field) {
    const FieldEntry entry = FieldEntry::get(body.fields);
    if (entry.parent != parent || entry.name != path[depth]) continue;
    if ((entry.flags & FieldEntry::kOpaque) != 0) return {Place::Kind::kRows};
    const bool branches = (entry.flags & FieldEntry::kBranches) != 0;
    if (++depth == path.size())
      return {branches ? Place::Kind::kRows : Place::Kind::kColumn, field};
    if (!branches) return {Place::Kind::kAbsent};
    parent = field;
  }
  return {body.field_count == codec::kMaxFields ? Place::Kind::kRows : Place::Kind::kAbsent};
}

std::optional<query::NumberRun> Bucket::summary(std::size_t column) const {
  const FieldEntry entry = entry_of(codec::Body(bytes_), column);
  if (entry.count != rows_) return std::nullopt;
  return codec::get_summary(entry.column, rows_);
}

void Bucket::decode(std::size_t column, Column& out) const {
  const codec::Body body(bytes_);
  const FieldEntry entry = entry_of(body, column);
  codec::require_intact(entry.count > 0 && entry.count <= rows_);
  codec::get_column(entry.column, entry.count, out);
  if (entry.count < rows_) spread(body.shapes, column, entry.count, rows_, out);
}

Buffer Bucket::resized(std::int64_t document_bytes) const {
  Buffer out;
  codec::put_header(out, rows_, first_time_, last_time_, document_bytes);
  out.append(bytes_);
  return out;
}

Buffer Bucket::excerpt(const query::NeededFields& needed) const {
  Buffer out;
  codec::put_header(out, rows_, first_time_, last_time_, document_bytes_);
  codec::Body body(bytes_);
  codec::put_section(out, body.shapes);
  codec::put_section(out, body.strays);
  codec::put_varint(out, body.field_count);
  std::bitset<codec::kMaxFields> kept;
  for (std::size_t field = 0; field < body.field_count; ++field) {
    const FieldEntry entry = FieldEntry::get(body.fields);
    kept[field] =
        entry.parent == codec::kNoField ? needed.overlaps(entry.name) : kept[entry.parent];
    (kept[field] ? entry : FieldEntry{entry.parent, entry.flags, entry.name}).put(out);
  }
  return out;
}

}  // namespace ostraca::shard
