#pragma once

#include <span>
#include <string>
#include <vector>

#include "proto/error.h"
#include "shard/catalog/collection.h"

// An index entry's key is the table's prefix and then the fields, as proto/key.h encodes them. Its
// value starts with key_notes.h's notes, usually none. The record id ends the value in a unique
// index, so that a check for a duplicate is one read, and the key in any other.
namespace ostraca::shard {

inline RecordId entry_record_id(const Index& index, std::string_view key, std::string_view value) {
  return trailing_record_id(index.unique ? value : key);
}

// What a hashed field stores for a value.
std::int64_t hash_key(Value value, const Collator* collator);

// The keys of one document in one index. Reusing the object saves its allocations.
class IndexKeys {
 public:
  static constexpr std::size_t kMaxBytes = std::size_t{64} << 20;

  // Throws for parallel arrays, for an array in a hashed index, and past kMaxBytes.
  void compute(const Index& index, const RecordId& id, DocumentView document);

  std::span<const std::string_view> keys() const { return keys_; }  // Ascending, each once.
  std::string_view value() const { return value_; }                 // Of each of the entries.
  bool contains(std::string_view key) const;
  std::uint32_t multikey_fields() const { return multikey_fields_; }
  std::size_t capacity_bytes() const { return bytes_.capacity(); }

 private:
  void add_keys(const Index& index, const RecordId& id, DocumentView document);
  void add(const Index& index, const RecordId& id, std::span<const Value> values);

  std::vector<Value> values_;
  std::string value_;
  std::string bytes_;
  std::vector<std::size_t> ends_;
  std::vector<std::string_view> keys_;
  std::uint32_t multikey_fields_ = 0;
};

// The fields that one of a document's keys was made from; for an empty key, those of its first.
Document key_values(const Index& index, DocumentView document, std::string_view key);

// The error for a document whose `key` another record has in this unique index.
Error duplicate_key_error(const Namespace& name, const Index& index, DocumentView document,
                          std::string_view key);

}  // namespace ostraca::shard
