#pragma once

#include <span>
#include <string>
#include <string_view>

#include "proto/compare.h"

// One encoding of BSON values whose bytes sort as compare() does, shared by index keys, sorting,
// grouping and chunk bounds. Equal values encode alike (1 and 1.0), so it does not keep types.
// No encoding is a prefix of another, so the fields of a compound key are simply concatenated.
namespace ostraca {

enum class Direction : std::int8_t { kAscending = 1, kDescending = -1 };

// Missing encodes as undefined does; indexes and sorts pass null in its place.
void append_key(std::string& key, Value value, Direction direction = Direction::kAscending,
                const Collator* collator = nullptr);
std::string encode_key(Value value, const Collator* collator = nullptr);

// A descending field is the ascending one with every bit flipped.
void invert_key(std::string& key, std::size_t from = 0);

// The first byte of every ascending value of this type's rank. Ranks leave gaps, so
// [byte, byte + 1) holds exactly that rank.
char key_type_byte(Type type);

// No field starts with these, in either direction: key + kBeforeAnyField and key + kAfterAnyField
// enclose all longer keys that start with `key`.
inline constexpr char kBeforeAnyField = '\x00';
inline constexpr char kAfterAnyField = '\xFF';

// The length of the field that `key` starts with.
std::size_t key_field_size(std::string_view key, Direction direction);

// Whether decode_key() gives this value back from a key made without a collator. A number comes
// back as an int if decodes_as_int(), and otherwise as a double.
bool is_decodable(Value value);
bool decodes_as_int(double number);
// Reads one whole field that was made from such a value. It changes the bytes, and may refer to
// them.
Value decode_key(std::span<char> field, Direction direction);

// MongoDB's hash for hashed indexes and hashed shard keys.
std::int64_t hash_for_index(Value value);

}  // namespace ostraca
