#include "server/query/pipeline/granularity.h"

#include <algorithm>
#include <cmath>

#include "proto/compare.h"
#include "proto/decimal.h"
#include "proto/error.h"
#include "server/query/decimal_math.h"
#include "server/query/pipeline/window/numbers.h"

namespace ostraca::query {
namespace {

// Renard's series and the E series, as MongoDB has them: its R40 lacks 335, and its R80 has only
// the members that R40 does not.
constexpr short kR5[] = {10, 16, 25, 40, 63};
constexpr short kOneTwoFive[] = {10, 20, 50};
constexpr short kE24[] = {10, 11, 12, 13, 15, 16, 18, 20, 22, 24, 27, 30,
                          33, 36, 39, 43, 47, 51, 56, 62, 68, 75, 82, 91};
constexpr short kR20[] = {100, 112, 125, 140, 160, 180, 200, 224, 250, 280,
                          315, 355, 400, 450, 500, 560, 630, 710, 800, 900};
constexpr short kR40[] = {100, 106, 112, 118, 125, 132, 140, 150, 160, 170, 180, 190, 200,
                          212, 224, 236, 250, 265, 280, 300, 315, 355, 375, 400, 425, 450,
                          475, 500, 530, 560, 600, 630, 670, 710, 750, 800, 850, 900, 950};
constexpr short kR80[] = {103, 109, 115, 122, 128, 136, 145, 155, 165, 175, 185, 195, 206, 218,
                          230, 243, 258, 272, 290, 307, 325, 345, 365, 387, 412, 437, 462, 487,
                          515, 545, 575, 615, 650, 690, 730, 775, 825, 875, 925, 975};
constexpr short kE192[] = {
    100, 101, 102, 104, 105, 106, 107, 109, 110, 111, 113, 114, 115, 117, 118, 120, 121, 123,
    124, 126, 127, 129, 130, 132, 133, 135, 137, 138, 140, 142, 143, 145, 147, 149, 150, 152,
    154, 156, 158, 160, 162, 164, 165, 167, 169, 172, 174, 176, 178, 180, 182, 184, 187, 189,
    191, 193, 196, 198, 200, 203, 205, 208, 210, 213, 215, 218, 221, 223, 226, 229, 232, 234,
    237, 240, 243, 246, 249, 252, 255, 258, 261, 264, 267, 271, 274, 277, 280, 284, 287, 291,
    294, 298, 301, 305, 309, 312, 316, 320, 324, 328, 332, 336, 340, 344, 348, 352, 357, 361,
    365, 370, 374, 379, 383, 388, 392, 397, 402, 407, 412, 417, 422, 427, 432, 437, 442, 448,
    453, 459, 464, 470, 475, 481, 487, 493, 499, 505, 511, 517, 523, 530, 536, 542, 549, 556,
    562, 569, 576, 583, 590, 597, 604, 612, 619, 626, 634, 642, 649, 657, 665, 673, 681, 690,
    698, 706, 715, 723, 732, 741, 750, 759, 768, 777, 787, 796, 806, 816, 825, 835, 845, 856,
    866, 876, 887, 898, 909, 920, 931, 942, 953, 965, 976, 988};

constexpr Granularity kGranularities[] = {
    {"R5", kR5},   {"R10", kR20, 2},       {"R20", kR20},     {"R40", kR40},
    {"R80", kR80}, {"1-2-5", kOneTwoFive}, {"E6", kE24, 4},   {"E12", kE24, 2},
    {"E24", kE24}, {"E48", kE192, 4},      {"E96", kE192, 2}, {"E192", kE192},
    {"POWERSOF2"},
};

Value power_of_two(int exponent, bool as_decimal, Arena& arena) {
  constexpr int kBitsOfLong = 63;
  if (as_decimal) {
    const Decimal power = decimal_math::pow(decimal::from_long(2), decimal::from_long(exponent));
    return decimal_value(decimal_math::with_all_digits(power), arena);
  }
  if (exponent < 0 || exponent >= kBitsOfLong) return std::ldexp(1.0, exponent);
  return Value::narrowest(std::int64_t{1} << exponent);
}

Value round_to_power_of_two(Value number, bool upwards, Arena& arena) {
  const bool is_decimal = number.type() == Type::kDecimal;
  const double digits = is_decimal ? decimal::to_double(decimal_math::log10(number.as_decimal()))
                                   : std::log10(number.to_double());
  // From safely on the other side of the number, since the logarithm is not exact.
  const int step = upwards ? 1 : -1;
  for (int exponent = static_cast<int>(digits / std::log10(2.0)) - 2 * step;; exponent += step) {
    const Value power = power_of_two(exponent, is_decimal, arena);
    if (compare(power, number) * step > 0) return power;
  }
}

}  // namespace

const Granularity& Granularity::find(std::string_view name) {
  const auto* found = std::ranges::find(kGranularities, name, &Granularity::name);
  if (found == std::end(kGranularities)) fail(ErrorCode{40257}, "No granularity is '{}'", name);
  return *found;
}

void Granularity::require_roundable(Value value) {
  if (!value.is_number()) {
    fail(ErrorCode{40258}, "A granularity needs numbers, not {}", type_name(value.type()));
  }
  if (value.is_nan()) fail(ErrorCode{40259}, "A granularity cannot round NaN");
  if (compare(value, 0) < 0) fail(ErrorCode{40260}, "A granularity cannot round below zero");
}

Value Granularity::round(Value number, bool upwards, Arena& arena) const {
  if (equal(number, 0) || !window::is_finite(number)) return number;
  if (decade.empty()) return round_to_power_of_two(number, upwards, arena);
  if (number.is_integer()) number = number.to_double();
  Value scale = number.type() == Type::kDecimal ? decimal_value(decimal::from_long(1), arena) : 1.0;
  const auto member = [&](std::size_t index) {
    return multiply_numbers(static_cast<double>(decade[index]), scale, arena);
  };
  const auto is_above = [&](Value candidate) {
    return compare(candidate, number) >= (upwards ? 1 : 0);
  };
  while (is_above(member(0))) scale = window::quotient(scale, 10, arena);
  if (equal(scale, 0)) return number;  // It is too near zero to have members around it.
  for (Value below;; scale = multiply_numbers(scale, 10, arena)) {
    for (std::size_t index = 0; index < decade.size(); index += stride) {
      const Value candidate = member(index);
      if (is_above(candidate)) return upwards ? candidate : below;
      below = candidate;
    }
  }
}

}  // namespace ostraca::query
