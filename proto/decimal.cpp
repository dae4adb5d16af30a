#include "proto/decimal.h"

#include <bson/bson.h>

#include <algorithm>
#include <bit>
#include <cctype>
#include <charconv>
#include <cmath>
#include <limits>

#include "proto/intel_decimal.h"

namespace ostraca::decimal {
namespace {

using Digits = unsigned __int128;

constexpr std::uint64_t kSignBit = std::uint64_t{1} << 63;
constexpr std::uint64_t kNanBits = std::uint64_t{0x7C} << 56;
constexpr std::uint64_t kInfinityBits = std::uint64_t{0x78} << 56;
// With these set, the coefficient would need more than 34 digits.
constexpr std::uint64_t kLargeFormBits = std::uint64_t{0x60} << 56;
constexpr int kExponentShift = 49;
constexpr std::uint64_t kExponentMask = 0x3FFF;
constexpr int kExponentBias = 6176;
constexpr Digits kTenToThe33 = Digits{100'000'000'000'000'000} * 10'000'000'000'000'000;
constexpr int kDigitsOfDouble = 15;

// Of a finite number. IEEE 754 reads a coefficient that is out of range as zero.
Digits coefficient(Decimal number) {
  if ((number.high & kLargeFormBits) == kLargeFormBits) return 0;
  const std::uint64_t high = number.high & ((std::uint64_t{1} << kExponentShift) - 1);
  const Digits digits = Digits{high} << 64 | number.low;
  return digits < 10 * kTenToThe33 ? digits : 0;
}

bool skip_one_of(std::string_view& text, std::string_view characters) {
  if (text.empty() || characters.find(text.front()) == std::string_view::npos) return false;
  text.remove_prefix(1);
  return true;
}

std::size_t skip_digits(std::string_view& text) {
  const std::size_t count = std::min(text.find_first_not_of("0123456789"), text.size());
  text.remove_prefix(count);
  return count;
}

bool spells(std::string_view text, std::string_view lower_case) {
  return std::ranges::equal(text, lower_case, {}, [](unsigned char c) { return std::tolower(c); });
}

// The library turns whatever it does not understand into NaN.
bool is_decimal_text(std::string_view text) {
  skip_one_of(text, "+-");
  if (spells(text, "nan") || spells(text, "inf") || spells(text, "infinity")) return true;
  std::size_t digits = skip_digits(text);
  if (skip_one_of(text, ".")) digits += skip_digits(text);
  if (digits == 0) return false;
  if (skip_one_of(text, "eE")) {
    skip_one_of(text, "+-");
    if (skip_digits(text) == 0) return false;
  }
  return text.empty();
}

template <class Operation>
Decimal apply(Operation operation, Decimal left, Decimal right) {
  _IDEC_flags flags = 0;
  return from_bid(operation(to_bid(left), to_bid(right), BID_ROUNDING_TO_NEAREST, &flags));
}

}  // namespace

Decimal from_long(std::int64_t number) { return from_bid(bid128_from_int64(number)); }

Decimal from_double(double number) {
  _IDEC_flags flags = 0;
  if (number == 0 || !std::isfinite(number)) {
    return from_bid(binary64_to_bid128(number, BID_ROUNDING_TO_NEAREST, &flags));
  }
  char text[32] = {};
  std::to_chars(text, text + sizeof text - 1, number, std::chars_format::scientific,
                kDigitsOfDouble - 1);
  return from_bid(bid128_from_string(text, BID_ROUNDING_TO_NEAREST, &flags));
}

std::optional<Decimal> parse(std::string_view text) {
  if (!is_decimal_text(text)) return std::nullopt;
  std::string terminated(text);
  _IDEC_flags flags = 0;
  const BID_UINT128 number = bid128_from_string(terminated.data(), BID_ROUNDING_TO_NEAREST, &flags);
  if ((flags & (BID_OVERFLOW_EXCEPTION | BID_UNDERFLOW_EXCEPTION)) != 0) return std::nullopt;
  return from_bid(number);
}

double to_double(Decimal number) {
  _IDEC_flags flags = 0;
  return bid128_to_binary64(to_bid(number), BID_ROUNDING_TO_NEAREST, &flags);
}

std::int64_t to_long(Decimal number) {
  if (is_nan(number)) return 0;
  _IDEC_flags flags = 0;
  const std::int64_t whole = bid128_to_int64_int(to_bid(number), &flags);
  if ((flags & BID_INVALID_EXCEPTION) == 0) return whole;
  using Limits = std::numeric_limits<std::int64_t>;
  return is_negative(number) ? Limits::min() : Limits::max();
}

std::optional<std::int64_t> to_exact_long(Decimal number) {
  _IDEC_flags flags = 0;
  const std::int64_t whole = bid128_to_int64_xint(to_bid(number), &flags);
  if (flags != 0) return std::nullopt;
  return whole;
}

std::string to_string(Decimal number) {
  const auto bits = std::bit_cast<bson_decimal128_t>(number);
  char text[BSON_DECIMAL128_STRING];
  bson_decimal128_to_string(&bits, text);
  return text;
}

Floor floor_to_double(Decimal number) {
  _IDEC_flags flags = 0;
  const double value = bid128_to_binary64(to_bid(number), BID_ROUNDING_DOWN, &flags);
  return {value, (flags & BID_INEXACT_EXCEPTION) == 0};
}

Normalized split(Decimal number) {
  const int shift = kExponentShift - ((number.high & kLargeFormBits) == kLargeFormBits ? 2 : 0);
  return {.negative = is_negative(number),
          .exponent = static_cast<int>(number.high >> shift & kExponentMask) - kExponentBias,
          .digits = coefficient(number)};
}

Normalized normalize(Decimal number) {
  Normalized result = split(number);
  while (result.digits != 0 && result.digits < kTenToThe33) {
    result.digits *= 10;
    --result.exponent;
  }
  return result;
}

bool is_nan(Decimal number) { return (number.high & kNanBits) == kNanBits; }
bool is_infinite(Decimal number) { return (number.high & kNanBits) == kInfinityBits; }
bool is_negative(Decimal number) { return (number.high & kSignBit) != 0; }

bool is_zero(Decimal number) {
  return !is_nan(number) && !is_infinite(number) && coefficient(number) == 0;
}

int compare(Decimal left, Decimal right) {
  if (is_nan(left) || is_nan(right)) return int{is_nan(right)} - int{is_nan(left)};
  _IDEC_flags flags = 0;
  if (bid128_quiet_less(to_bid(left), to_bid(right), &flags) != 0) return -1;
  return bid128_quiet_less(to_bid(right), to_bid(left), &flags) != 0 ? 1 : 0;
}

Decimal add(Decimal left, Decimal right) { return apply(bid128_add, left, right); }
Decimal subtract(Decimal left, Decimal right) { return apply(bid128_sub, left, right); }
Decimal multiply(Decimal left, Decimal right) { return apply(bid128_mul, left, right); }
Decimal divide(Decimal left, Decimal right) { return apply(bid128_div, left, right); }

}  // namespace ostraca::decimal
