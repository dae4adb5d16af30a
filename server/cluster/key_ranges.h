#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace ostraca::cluster {

// Every shard key lies in [kLeastKey, kKeyLimit).
inline constexpr std::string_view kLeastKey;
inline constexpr std::string_view kKeyLimit = "\xFF";
// Of a chunk's min or max. All of a shard's ranges travel in one message.
inline constexpr std::size_t kMaxBoundBytes = std::size_t{8} << 10;

// The shard keys from `min` up to, but not including, `max`. Keys are ShardKey's bytes.
struct KeyRange {
  std::string min;
  std::string max;

  bool empty() const { return min >= max; }
  bool contains(std::string_view key) const { return min <= key && key < max; }
  bool operator==(const KeyRange&) const = default;
};

// A set of shard keys: ranges in ascending order, none empty and no two touching.
class KeyRanges {
 public:
  KeyRanges() = default;  // Holds nothing.
  explicit KeyRanges(KeyRange range) { add(std::move(range)); }
  static KeyRanges all();

  std::span<const KeyRange> ranges() const { return ranges_; }
  bool empty() const { return ranges_.empty(); }
  bool is_all() const;
  bool contains(std::string_view key) const;

  // Cheapest in ascending order.
  void add(KeyRange range);
  // Each changes this set.
  void add(const KeyRanges& other);
  void subtract(const KeyRanges& other);
  void intersect(const KeyRanges& other);

  std::string encode() const;
  // Throws Error(ProtocolError) for bytes that encode() cannot have made.
  static KeyRanges decode(std::string_view encoded);

  bool operator==(const KeyRanges&) const = default;

 private:
  KeyRanges complement() const;

  std::vector<KeyRange> ranges_;
};

}  // namespace ostraca::cluster
