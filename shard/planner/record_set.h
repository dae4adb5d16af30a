#pragma once

#include <cstdint>
#include <unordered_map>
#include <unordered_set>

#include "shard/storage/record_id.h"

namespace ostraca::shard {

// The records that a scan has given, so that it gives none twice. Numbers are kept as bits, so a
// scan of a whole collection holds less than a byte for each record.
class RecordSet {
 public:
  // Whether it is new.
  bool insert(const RecordId& id) {
    if (id.is_key()) return keys_.insert(id).second;
    std::uint64_t& neighbours = numbers_[id.word() / kWordBits];
    const std::uint64_t bit = std::uint64_t{1} << id.word() % kWordBits;
    const bool is_new = (neighbours & bit) == 0;
    neighbours |= bit;
    return is_new;
  }

 private:
  static constexpr std::uint64_t kWordBits = 64;

  std::unordered_map<std::uint64_t, std::uint64_t> numbers_;
  std::unordered_set<RecordId> keys_;
};

}  // namespace ostraca::shard
