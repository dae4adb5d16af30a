#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>
#include <functional>

#include "shard/bucket/codec/stream.h"

namespace ostraca::shard::codec {

// Numbers different keys in the order of their first appearance. It allocates nothing, and costs
// little to set up for few keys, which a general hash table cannot offer a bucket of three rows.
template <class Key, class Hash = std::hash<Key>>
class Distinct {
 public:
  static constexpr std::size_t kFull = kMaxValues;

  // The capacity is from 1 to kMaxValues.
  explicit Distinct(std::size_t capacity) : capacity_(capacity) { clear(); }

  void clear() {
    size_ = 0;
    std::fill_n(slots_.begin(), slot_count(), 0);
  }

  // The key's number, or kFull if it is new and there is no room.
  std::size_t number(const Key& key) {
    const std::size_t mask = slot_count() - 1;
    std::size_t slot = Hash{}(key) * 0x9E37'79B9'7F4A'7C15 >> 53 & mask;
    for (; slots_[slot] != 0; slot = (slot + 1) & mask) {
      if (keys_[slots_[slot] - 1] == key) return slots_[slot] - 1;
    }
    if (size_ == capacity_) return kFull;
    keys_[size_] = key;
    slots_[slot] = static_cast<std::uint16_t>(++size_);
    return size_ - 1;
  }

  std::size_t size() const { return size_; }
  const Key& operator[](std::size_t number) const { return keys_[number]; }

 private:
  std::size_t slot_count() const { return std::bit_ceil(2 * capacity_); }

  std::size_t capacity_;
  std::size_t size_ = 0;
  std::array<std::uint16_t, 2 * kMaxValues> slots_;  // A key's number plus one.
  union {                                            // Left uninitialised.
    Key keys_[kMaxValues];
  };
};

}  // namespace ostraca::shard::codec
