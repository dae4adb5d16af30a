#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "proto/arena.h"
#include "proto/compare.h"

namespace ostraca::query {

// Numbers different keys 0, 1, 2... in order of arrival: the hash table of groups, sets and joins.
class KeyTable {
 public:
  // What a key costs beyond its bytes.
  static constexpr std::size_t kBytesPerKey = 48;

  struct Insertion {
    std::size_t number;
    bool is_new;
  };

  Insertion insert(std::string_view key);  // Copies a new key.
  std::optional<std::size_t> find(std::string_view key) const;
  std::size_t size() const { return keys_.size(); }
  std::string_view key(std::size_t number) const { return keys_[number]; }

 private:
  static constexpr std::uint32_t kVacant = ~std::uint32_t{0};

  struct Slot {
    std::uint32_t hash = 0;
    std::uint32_t number = kVacant;
  };

  std::size_t locate(std::string_view key, std::uint32_t hash) const;
  void grow();

  std::vector<Slot> slots_;  // A power of two of them, at most half in use.
  std::vector<std::string_view> keys_;
  Arena arena_;
};

// The same for values, of which those that compare equal are one.
class ValueTable {
 public:
  explicit ValueTable(const Collator* collator) : collator_(collator) {}

  KeyTable::Insertion insert(Value value) { return table_.insert(encode(value)); }
  std::optional<std::size_t> find(Value value) { return table_.find(encode(value)); }
  std::size_t size() const { return table_.size(); }
  std::string_view key(std::size_t number) const { return table_.key(number); }

 private:
  std::string_view encode(Value value);

  const Collator* collator_;
  KeyTable table_;
  std::string key_;
};

}  // namespace ostraca::query
