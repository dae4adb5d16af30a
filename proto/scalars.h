#pragma once

#include <array>
#include <compare>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

// The BSON types that have no C++ counterpart.
namespace ostraca {

// A BSON Timestamp. Orders events across nodes; timeouts use std::chrono::steady_clock.
struct ClusterTime {
  std::uint32_t seconds = 0;
  std::uint32_t increment = 0;

  constexpr std::uint64_t bits() const { return std::uint64_t{seconds} << 32 | increment; }
  static constexpr ClusterTime from_bits(std::uint64_t bits) {
    return {static_cast<std::uint32_t>(bits >> 32), static_cast<std::uint32_t>(bits)};
  }
  static constexpr ClusterTime max() { return from_bits(~std::uint64_t{0}); }
  auto operator<=>(const ClusterTime&) const = default;
};

struct Date {
  std::int64_t millis = 0;  // Since the Unix epoch.

  static Date now();
  auto operator<=>(const Date&) const = default;
};

struct ObjectId {
  std::array<char, 12> bytes{};

  static ObjectId generate();
  static std::optional<ObjectId> parse(std::string_view hex);
  std::string to_string() const;
  bool operator==(const ObjectId&) const = default;
};

struct Uuid {
  std::array<char, 16> bytes{};

  static Uuid generate();
  std::string to_string() const;
  auto operator<=>(const Uuid&) const = default;
};

// IEEE 754 decimal128 in BSON's layout; proto/decimal.h has the arithmetic.
struct Decimal {
  std::uint64_t low = 0;
  std::uint64_t high = 0x3040'0000'0000'0000;  // Zero, with exponent 0.
};

struct Binary {
  static constexpr std::uint8_t kUuidSubtype = 4;

  std::string_view data;
  std::uint8_t subtype = 0;
};

struct Regex {
  std::string_view pattern;
  std::string_view flags;
};

// Unpredictable bits, for ids that a client must not guess and for seeds.
std::uint64_t random_bits();

}  // namespace ostraca
