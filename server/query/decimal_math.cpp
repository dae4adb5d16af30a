#include "server/query/decimal_math.h"

#include <string>

#include "proto/decimal.h"
#include "proto/intel_decimal.h"

namespace ostraca::query::decimal_math {
namespace {

constexpr int kExponentBias = 6176;
constexpr int kExponentShift = 49;

using decimal::from_bid;
using decimal::to_bid;

template <class Function, class... Operands>
Decimal call(Function function, Operands... operands) {
  _IDEC_flags flags = 0;
  return from_bid(function(to_bid(operands)..., BID_ROUNDING_TO_NEAREST, &flags));
}

}  // namespace

std::optional<Decimal> parse_truncating(std::string_view text) {
  constexpr std::size_t kDigits = 34;
  const std::optional<Decimal> rounded = decimal::parse(text);
  if (!rounded || text.size() <= kDigits) return rounded;
  std::string terminated(text);
  _IDEC_flags flags = 0;
  return from_bid(bid128_from_string(terminated.data(), BID_ROUNDING_TO_ZERO, &flags));
}

Decimal from_double_in_full(double number) {
  _IDEC_flags flags = 0;
  return from_bid(binary64_to_bid128(number, BID_ROUNDING_TO_NEAREST, &flags));
}

Decimal quantize(Decimal number, int exponent, Rounding rounding) {
  constexpr _IDEC_round kModes[] = {BID_ROUNDING_TO_NEAREST, BID_ROUNDING_DOWN, BID_ROUNDING_UP,
                                    BID_ROUNDING_TO_ZERO};
  const Decimal unit{1, static_cast<std::uint64_t>(kExponentBias + exponent) << kExponentShift};
  _IDEC_flags flags = 0;
  const _IDEC_round mode = kModes[static_cast<int>(rounding)];
  return from_bid(bid128_quantize(to_bid(number), to_bid(unit), mode, &flags));
}

Decimal with_all_digits(Decimal number) {
  constexpr Decimal kZeroOfLeastExponent{0, 0};
  return call(bid128_add, number, kZeroOfLeastExponent);
}

Decimal fmod(Decimal left, Decimal right) {
  _IDEC_flags flags = 0;
  return from_bid(bid128_fmod(to_bid(left), to_bid(right), &flags));
}

Decimal abs(Decimal number) { return from_bid(bid128_abs(to_bid(number))); }
Decimal sqrt(Decimal number) { return call(bid128_sqrt, number); }
Decimal exp(Decimal number) { return call(bid128_exp, number); }
Decimal log(Decimal number) { return call(bid128_log, number); }
Decimal log10(Decimal number) { return call(bid128_log10, number); }
Decimal sin(Decimal number) { return call(bid128_sin, number); }
Decimal cos(Decimal number) { return call(bid128_cos, number); }
Decimal tan(Decimal number) { return call(bid128_tan, number); }
Decimal asin(Decimal number) { return call(bid128_asin, number); }
Decimal acos(Decimal number) { return call(bid128_acos, number); }
Decimal atan(Decimal number) { return call(bid128_atan, number); }
Decimal sinh(Decimal number) { return call(bid128_sinh, number); }
Decimal cosh(Decimal number) { return call(bid128_cosh, number); }
Decimal tanh(Decimal number) { return call(bid128_tanh, number); }
Decimal asinh(Decimal number) { return call(bid128_asinh, number); }
Decimal acosh(Decimal number) { return call(bid128_acosh, number); }
Decimal atanh(Decimal number) { return call(bid128_atanh, number); }
Decimal atan2(Decimal left, Decimal right) { return call(bid128_atan2, left, right); }

Decimal pow(Decimal left, Decimal right) {
  if (decimal::compare(left, decimal::from_long(2)) == 0) return call(bid128_exp2, right);
  if (decimal::compare(left, decimal::from_long(10)) == 0) return call(bid128_exp10, right);
  return call(bid128_pow, left, right);
}

}  // namespace ostraca::query::decimal_math
