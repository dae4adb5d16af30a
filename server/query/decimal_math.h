#pragma once

#include <optional>
#include <string_view>

#include "proto/scalars.h"

// The functions of Decimal128 that only queries use; proto/decimal.h has the basic ones.
namespace ostraca::query::decimal_math {

enum class Rounding : std::uint8_t { kNearestEven, kDown, kUp, kTowardZero };

std::optional<Decimal> parse_truncating(std::string_view text);  // Drops digits past the 34th.
Decimal from_double_in_full(double number);                      // To 34 digits rather than 15.
// To a multiple of 10^exponent; NaN if that would take more than 34 digits.
Decimal quantize(Decimal number, int exponent, Rounding rounding);

Decimal with_all_digits(Decimal number);  // Padded with zeros to 34 digits.

Decimal abs(Decimal number);
Decimal sqrt(Decimal number);
Decimal exp(Decimal number);
Decimal log(Decimal number);
Decimal log10(Decimal number);
Decimal sin(Decimal number);
Decimal cos(Decimal number);
Decimal tan(Decimal number);
Decimal asin(Decimal number);
Decimal acos(Decimal number);
Decimal atan(Decimal number);
Decimal sinh(Decimal number);
Decimal cosh(Decimal number);
Decimal tanh(Decimal number);
Decimal asinh(Decimal number);
Decimal acosh(Decimal number);
Decimal atanh(Decimal number);

Decimal atan2(Decimal left, Decimal right);
Decimal fmod(Decimal left, Decimal right);
Decimal pow(Decimal left, Decimal right);

}  // namespace ostraca::query::decimal_math
