#include "server/query/key_table.h"

#define XXH_INLINE_ALL  // Most keys are so short that a call would cost more than the hash.
#include <xxhash.h>

#include "proto/key.h"

namespace ostraca::query {
namespace {

constexpr std::size_t kFirstSlots = 16;

std::uint32_t hash_key(std::string_view key) {
  // A secret seed keeps a client from choosing keys that collide.
  static const std::uint64_t seed = random_bits();
  return static_cast<std::uint32_t>(XXH3_64bits_withSeed(key.data(), key.size(), seed));
}

// Keys of one or two words, such as numbers, are compared without a call.
bool same_key(std::string_view left, std::string_view right) {
  constexpr std::size_t kWord = sizeof(std::uint64_t);
  const std::size_t size = left.size();
  if (size != right.size() || size < kWord || size > 2 * kWord) return left == right;
  const auto same_at = [&](std::size_t offset) {
    return load<std::uint64_t>(left.data() + offset) == load<std::uint64_t>(right.data() + offset);
  };
  return same_at(0) && same_at(size - kWord);
}

}  // namespace

std::size_t KeyTable::locate(std::string_view key, std::uint32_t hash) const {
  const std::size_t mask = slots_.size() - 1;
  for (std::size_t at = hash & mask;; at = (at + 1) & mask) {
    const Slot& slot = slots_[at];
    if (slot.number == kVacant || (slot.hash == hash && same_key(keys_[slot.number], key)))
      return at;
  }
}

void KeyTable::grow() {
  std::vector<Slot> old(slots_.empty() ? kFirstSlots : 2 * slots_.size());
  old.swap(slots_);
  for (const Slot& slot : old) {
    if (slot.number != kVacant) slots_[locate(keys_[slot.number], slot.hash)] = slot;
  }
}

KeyTable::Insertion KeyTable::insert(std::string_view key) {
  if (2 * keys_.size() >= slots_.size()) grow();
  const std::uint32_t hash = hash_key(key);
  Slot& slot = slots_[locate(key, hash)];
  if (slot.number != kVacant) return {slot.number, false};
  slot = {hash, static_cast<std::uint32_t>(keys_.size())};
  keys_.push_back(arena_.copy_bytes(key));
  return {slot.number, true};
}

std::optional<std::size_t> KeyTable::find(std::string_view key) const {
  if (keys_.empty()) return std::nullopt;
  const Slot& slot = slots_[locate(key, hash_key(key))];
  if (slot.number == kVacant) return std::nullopt;
  return slot.number;
}

std::string_view ValueTable::encode(Value value) {
  key_.clear();
  append_key(key_, value, Direction::kAscending, collator_);
  return key_;
}

}  // namespace ostraca::query
