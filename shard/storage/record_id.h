#pragma once

#include <compare>
#include <concepts>
#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <string_view>

#include "proto/bytes.h"

namespace ostraca::shard {

// Names a record within its table, and sorts as the record does. It is a number, which ascends in
// the order of insertion from 1, or in a clustered collection a key: the encoded _id.
//
// Stored ids come last in keys and values, so they are read from the end. The last eight bytes are
// the number, or else have the top bit set and give the size of the key before them.
class RecordId {
 public:
  static constexpr std::size_t kWordSize = sizeof(std::uint64_t);

  RecordId() = default;
  explicit RecordId(std::uint64_t number) : number_(number) {}
  static RecordId of_key(std::string_view key) {
    RecordId id;
    id.key_ = std::make_shared<const std::string>(key);
    return id;
  }

  bool is_key() const { return key_ != nullptr; }
  std::string_view key() const { return key_ ? std::string_view(*key_) : std::string_view(); }
  // Zero for a key.
  template <std::integral Number>
  explicit operator Number() const {
    return static_cast<Number>(number_);
  }

  std::uint64_t word() const { return key_ ? kKeyBit | key_->size() : number_; }
  static std::size_t key_size(std::uint64_t word) { return word < kKeyBit ? 0 : word - kKeyBit; }

  bool operator==(const RecordId& other) const {
    return number_ == other.number_ && key() == other.key();
  }
  std::strong_ordering operator<=>(const RecordId& other) const {
    return key_ || other.key_ ? key() <=> other.key() : number_ <=> other.number_;
  }

 private:
  static constexpr std::uint64_t kKeyBit = std::uint64_t{1} << 63;

  std::uint64_t number_ = 0;
  std::shared_ptr<const std::string> key_;
};

inline void append_record_id(std::string& bytes, const RecordId& id) {
  if (id.is_key()) bytes.append(id.key());
  bytes.resize(bytes.size() + RecordId::kWordSize);
  store(bytes.data() + bytes.size() - RecordId::kWordSize, big_endian(id.word()));
}

inline std::uint64_t trailing_word(std::string_view bytes) {
  return big_endian(load<std::uint64_t>(bytes.data() + bytes.size() - RecordId::kWordSize));
}

// The id that `bytes` ends with.
inline RecordId trailing_record_id(std::string_view bytes) {
  const std::uint64_t word = trailing_word(bytes);
  const std::size_t size = RecordId::key_size(word);
  if (size == 0) [[likely]]
    return RecordId(word);
  return RecordId::of_key(bytes.substr(bytes.size() - RecordId::kWordSize - size, size));
}

inline std::string_view without_record_id(std::string_view bytes) {
  return bytes.substr(
      0, bytes.size() - RecordId::kWordSize - RecordId::key_size(trailing_word(bytes)));
}

}  // namespace ostraca::shard

template <>
struct std::hash<ostraca::shard::RecordId> {
  std::size_t operator()(const ostraca::shard::RecordId& id) const noexcept {
    return id.is_key() ? std::hash<std::string_view>()(id.key()) : id.word();
  }
};
