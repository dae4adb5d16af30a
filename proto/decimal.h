#pragma once

#include <optional>
#include <string>

#include "proto/scalars.h"

// Decimal128 conversions and arithmetic. Results are rounded to nearest, ties to even.
namespace ostraca::decimal {

Decimal from_long(std::int64_t number);
Decimal from_double(double number);  // Rounded to 15 digits, as MongoDB does.
std::optional<Decimal> parse(std::string_view text);

double to_double(Decimal number);
std::int64_t to_long(Decimal number);  // Truncates and saturates; NaN gives 0.
std::optional<std::int64_t> to_exact_long(Decimal number);
std::string to_string(Decimal number);

// The greatest double that is not above the number, and whether it is the number itself.
struct Floor {
  double value;
  bool exact;
};
Floor floor_to_double(Decimal number);

// A finite number other than zero, as sign * digits * 10^exponent with exactly 34 digits.
struct Normalized {
  bool negative;
  int exponent;
  unsigned __int128 digits;
};
Normalized normalize(Decimal number);
Normalized split(Decimal number);  // Any finite number, with the digits that it was given.

bool is_nan(Decimal number);
bool is_infinite(Decimal number);
bool is_zero(Decimal number);
bool is_negative(Decimal number);
int compare(Decimal left, Decimal right);  // NaN is the least, and equal to itself.

Decimal add(Decimal left, Decimal right);
Decimal subtract(Decimal left, Decimal right);
Decimal multiply(Decimal left, Decimal right);
Decimal divide(Decimal left, Decimal right);

}  // namespace ostraca::decimal
