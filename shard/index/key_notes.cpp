#include "shard/index/key_notes.h"

#include <algorithm>
#include <array>

namespace ostraca::shard {
namespace {

// A note's low bits. The others are the field's place in the document, XOR its place in the index.
enum class Note : std::uint8_t { kAsDecoded, kLong, kDouble, kAbsent, kLost };
constexpr int kNoteBits = 3;

Note note_for(Value value, const query::FieldPath& path, bool collated) {
  // The key does not say how much of a dotted path there was.
  if (value.is_missing()) return path.is_top_level() ? Note::kAbsent : Note::kLost;
  if (!is_decodable(value) || (collated && value.is_string())) return Note::kLost;
  if (value.type() == Type::kLong) return Note::kLong;
  return value.type() == Type::kDouble && decodes_as_int(value.as_double()) ? Note::kDouble
                                                                            : Note::kAsDecoded;
}

// The address of the path's element, or else of the document's end.
const char* locate(DocumentView document, const query::FieldPath& path, std::size_t depth = 0) {
  for (const auto& [name, value] : document) {
    if (name != path[depth]) continue;
    if (depth + 1 == path.size() || !value.is_document()) return name.data();
    return locate(value.as_document(), path, depth + 1);
  }
  return document.data() + document.byte_size() - 1;
}

std::size_t shared_depth(const query::FieldPath& left, const query::FieldPath& right) {
  std::size_t depth = 0;
  while (depth + 1 < std::min(left.size(), right.size()) && left[depth] == right[depth]) ++depth;
  return depth;
}

}  // namespace

void append_key_notes(std::string& notes, const Index& index, DocumentView document,
                      std::span<const Value> values) {
  std::array<const char*, query::kMaxKeyFields> storage;
  const std::span addresses(storage.data(), values.size() == 1 ? 0 : values.size());
  // A missing field comes last wherever its parent is, which an update may add without a new key.
  const char* const end = document.data() + document.byte_size();
  for (std::size_t i = 0; i < addresses.size(); ++i) {
    addresses[i] = values[i].is_missing() ? end : locate(document, index.paths[i]);
  }
  const std::size_t start = notes.size();
  for (std::size_t i = 0; i < values.size(); ++i) {
    const auto place = static_cast<std::size_t>(
        std::ranges::count_if(addresses, [&](const char* other) { return other < addresses[i]; }));
    const Note note = note_for(values[i], index.paths[i], index.collator != nullptr);
    const std::size_t byte = (place ^ i) << kNoteBits | static_cast<std::size_t>(note);
    if (byte == 0 || index.fields[i].hashed) continue;
    notes.resize(start + i);
    notes += static_cast<char>(byte);
  }
}

std::optional<DocumentView> KeyDecoder::decode(std::string_view key, std::string_view value) {
  const std::string_view notes = index_.unique ? without_record_id(value) : value;
  bytes_.assign(key);
  parts_.clear();
  std::size_t offset = kTablePrefixSize;
  for (std::size_t i = 0; i < query::kMaxKeyFields && wanted_ >> i != 0; ++i) {
    const Direction direction = index_.fields[i].direction;
    const std::span field(bytes_.data() + offset, key_field_size(key.substr(offset), direction));
    offset += field.size();
    const std::size_t byte = i < notes.size() ? static_cast<std::uint8_t>(notes[i]) : 0;
    const auto note = static_cast<Note>(byte & ((1 << kNoteBits) - 1));
    if ((wanted_ >> i & 1) == 0 || note == Note::kAbsent) continue;
    if (note == Note::kLost) return std::nullopt;
    Value decoded = decode_key(field, direction);
    if (note == Note::kLong) decoded = decoded.to_long();
    if (note == Note::kDouble) decoded = decoded.to_double();
    parts_.push_back({byte >> kNoteBits ^ i, &index_.paths[i], decoded});
  }

  std::ranges::sort(parts_, {}, &Part::place);
  document_.reset();
  std::size_t depth = 0;
  for (std::size_t i = 0; i < parts_.size(); ++i) {
    const query::FieldPath& path = *parts_[i].path;
    for (; depth + 1 < path.size(); ++depth) document_.open_document(path[depth]);
    document_.add(path.back(), parts_[i].value);
    const std::size_t kept = i + 1 < parts_.size() ? shared_depth(path, *parts_[i + 1].path) : 0;
    for (; depth > kept; --depth) document_.close();
  }
  return document_.finish_view();
}

}  // namespace ostraca::shard
