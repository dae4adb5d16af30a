#include "server/query/sum.h"

#include <algorithm>
#include <array>
#include <boost/multiprecision/cpp_int.hpp>
#include <cmath>
#include <iterator>
#include <limits>
#include <map>
#include <optional>

#include "proto/decimal.h"
#include "proto/error.h"
#include "proto/fields.h"
#include "server/query/arithmetic.h"
#include "server/query/decimal_math.h"

namespace ostraca::query {
namespace {

using Big = boost::multiprecision::number<boost::multiprecision::cpp_int_backend<>,
                                          boost::multiprecision::et_off>;
using Limits = std::numeric_limits<double>;

// Every finite double is a whole multiple of two to this power.
constexpr int kLeastPower = Limits::min_exponent - Limits::digits;
constexpr int kDecimalDigits = 34;

enum NonFinite : std::uint8_t {
  kPositiveInfinity,
  kNegativeInfinity,
  kDoubleNan,
  kDecimalNan,
  kNegativeDecimalNan,
  kNonFiniteKinds
};

// Which parts an encoded sum has.
enum Part : std::uint8_t { kIntegers = 1, kDoubles = 2, kRare = 4 };

NonFinite kind_of(Value number) {
  if (!number.is_nan()) return number.to_double() > 0 ? kPositiveInfinity : kNegativeInfinity;
  if (number.type() == Type::kDouble) return kDoubleNan;
  return decimal::is_negative(number.as_decimal()) ? kNegativeDecimalNan : kDecimalNan;
}

// Knuth's two-sum: what rounding has dropped from `sum`, or no finite number if it has overflowed.
double rounding_error(double left, double right, double sum) {
  const double taken = sum - left;
  return (left - (sum - taken)) + (right - taken);
}

// In units of the least double.
Big exactly(double number) {
  int exponent = 0;
  std::frexp(number, &exponent);
  const int power = std::max(exponent - Limits::digits, kLeastPower);
  const Big size = Big(static_cast<std::int64_t>(std::ldexp(std::abs(number), -power)))
                   << (power - kLeastPower);
  return number < 0 ? -size : size;
}

// To the nearest, with ties to even.
Big divide_rounding(const Big& size, const Big& divisor) {
  Big quotient;
  Big remainder;
  divide_qr(size, divisor, quotient, remainder);
  const int side = (2 * remainder).compare(divisor);
  return side > 0 || (side == 0 && bit_test(quotient, 0)) ? quotient + 1 : quotient;
}

double nearest_double(const Big& units) {
  if (units == 0) return 0;
  const Big size = abs(units);
  const int dropped = std::max(static_cast<int>(msb(size)) + 1 - Limits::digits, 0);
  const auto kept = divide_rounding(size, Big(1) << dropped).convert_to<double>();
  return units.sign() * std::ldexp(kept, dropped + kLeastPower);
}

Big power_of_ten(int exponent) { return pow(Big(10), static_cast<unsigned>(exponent)); }

Decimal nearest_decimal(const Big& digits, int exponent) {
  Big size = abs(digits);
  const int dropped = std::max(static_cast<int>(size.str().size()) - kDecimalDigits, 0);
  size = divide_rounding(size, power_of_ten(dropped));
  const std::string text =
      fmt::format("{}{}E{}", digits < 0 ? "-" : "", size.str(), exponent + dropped);
  return decimal::parse(text).value_or(
      decimal::from_double(digits < 0 ? -Limits::infinity() : Limits::infinity()));
}

void put_big(Buffer& out, const Big& number) {
  std::string size;
  export_bits(number, std::back_inserter(size), 8);
  out.put(static_cast<std::uint8_t>(number < 0));
  out.put_sized(size);
}

Big get_big(ByteReader& encoded) {
  const bool negative = encoded.get<std::uint8_t>() != 0;
  const std::string_view bytes = encoded.get_sized();
  const auto* first = reinterpret_cast<const unsigned char*>(bytes.data());
  Big size;
  if (!bytes.empty()) import_bits(size, first, first + bytes.size(), 8);
  return negative ? -size : size;
}

// Finite decimals. They are kept by exponent, since the total has the least of those that remain.
class Decimals {
 public:
  void change(Decimal number, int sign) {
    const decimal::Normalized parts = decimal::split(number);
    add(parts.exponent, sign, Big(parts.digits) * (parts.negative ? -sign : sign));
  }
  bool empty() const { return bins_.empty(); }

  Decimal total() const {
    Big digits;
    int exponent = bins_.empty() ? 0 : bins_.rbegin()->first;
    for (auto bin = bins_.rbegin(); bin != bins_.rend(); ++bin) {
      digits = digits * power_of_ten(exponent - bin->first) + bin->second.digits;
      exponent = bin->first;
    }
    return nearest_decimal(digits, exponent);
  }

  void encode(Buffer& out) const {
    out.put(static_cast<std::uint16_t>(bins_.size()));
    for (const auto& [exponent, bin] : bins_) {
      out.put(static_cast<std::int16_t>(exponent));
      out.put(bin.terms);
      put_big(out, bin.digits);
    }
  }
  void add_encoded(ByteReader& encoded) {
    for (auto left = encoded.get<std::uint16_t>(); left > 0; --left) {
      const int exponent = encoded.get<std::int16_t>();
      const auto terms = encoded.get<std::int64_t>();
      add(exponent, terms, get_big(encoded));
    }
  }

 private:
  struct Bin {
    std::int64_t terms = 0;
    Big digits;
  };

  void add(int exponent, std::int64_t terms, const Big& digits) {
    Bin& bin = bins_[exponent];
    bin.terms += terms;
    bin.digits += digits;
    if (bin.terms == 0 && bin.digits == 0) bins_.erase(exponent);
  }

  std::map<int, Bin> bins_;
};

bool fits_long(__int128 number) { return static_cast<std::int64_t>(number) == number; }

Decimal decimal_of(__int128 number) {
  constexpr std::int64_t kSplit = 1'000'000'000'000'000'000;
  const Decimal high = decimal::from_long(static_cast<std::int64_t>(number / kSplit));
  const Decimal low = decimal::from_long(static_cast<std::int64_t>(number % kSplit));
  return decimal::add(decimal::multiply(high, decimal::from_long(kSplit)), low);
}

}  // namespace

struct Sum::Rare {
  std::optional<double> non_finite_total() const {
    const bool above = non_finite[kPositiveInfinity] != 0;
    const bool below = non_finite[kNegativeInfinity] != 0;
    if (non_finite[kNegativeDecimalNan] != 0 && (non_finite[kDecimalNan] == 0 || negative_first)) {
      return -Limits::quiet_NaN();
    }
    if (non_finite[kDecimalNan] != 0 || non_finite[kDoubleNan] != 0 || (above && below)) {
      return Limits::quiet_NaN();
    }
    if (above || below) return above ? Limits::infinity() : -Limits::infinity();
    return std::nullopt;
  }

  void count(NonFinite kind, std::int64_t terms) {
    if (non_finite[kDecimalNan] == 0) negative_first = non_finite[kNegativeDecimalNan] != 0;
    non_finite[kind] += terms;
  }

  Big doubles;  // What two doubles could not hold, in units of the least.
  Decimals decimals;
  std::array<std::int64_t, kNonFiniteKinds> non_finite{};  // How many terms are of each kind.
  // The one trace of order: as in MongoDB, decimal NaNs of both signs give that of the first.
  bool negative_first = false;
};

Sum::Sum() = default;
Sum::Sum(Sum&&) noexcept = default;
Sum::~Sum() = default;

Sum::Sum(const Sum& other)
    : integers_(other.integers_),
      high_(other.high_),
      low_(other.low_),
      longs_(other.longs_),
      doubles_(other.doubles_),
      rare_(other.rare_ ? std::make_unique<Rare>(*other.rare_) : nullptr) {}

Sum& Sum::operator=(Sum other) noexcept {
  integers_ = other.integers_;
  high_ = other.high_;
  low_ = other.low_;
  longs_ = other.longs_;
  doubles_ = other.doubles_;
  rare_ = std::move(other.rare_);
  return *this;
}

Sum::Rare& Sum::rare() {
  if (!rare_) rare_ = std::make_unique<Rare>();
  return *rare_;
}

void Sum::change(Value number, int sign) {
  if (number.type() == Type::kDouble) {
    doubles_ += sign;
    if (std::isfinite(number.as_double())) return add_double(sign * number.as_double());
  } else if (number.type() == Type::kDecimal) {
    const bool finite = !number.is_nan() && !decimal::is_infinite(number.as_decimal());
    // Any other leaves a zero there, for the sake of the type.
    rare().decimals.change(finite ? number.as_decimal() : Decimal(), sign);
    if (finite) return;
  } else {
    if (number.type() == Type::kLong) longs_ += sign;
    integers_ += sign * static_cast<__int128>(number.as_long());
    return;
  }
  rare().count(kind_of(number), sign);
}

void Sum::add_double(double number) {
  const double high = high_ + number;
  const double carried = rounding_error(high_, number, high);
  const double low = low_ + carried;
  const double lost = rounding_error(low_, carried, low);
  if (lost != 0) [[unlikely]] {
    rare().doubles += exactly(std::isfinite(lost) ? lost : number);
    if (!std::isfinite(lost)) return;
  }
  high_ = high;
  low_ = low;
}

double Sum::round_doubles() const {
  if (!rare_ || rare_->doubles == 0) return high_ + low_;
  return nearest_double(rare_->doubles + exactly(high_) + exactly(low_));
}

bool Sum::has_decimals() const { return rare_ && !rare_->decimals.empty(); }

bool Sum::empty() const {
  if (integers_ != 0 || longs_ != 0 || doubles_ != 0 || round_doubles() != 0) return false;
  return !rare_ || (!has_decimals() && !rare_->non_finite_total());
}

double Sum::to_double() const {
  if (const auto special = rare_ ? rare_->non_finite_total() : std::nullopt) return *special;
  Sum all = *this;
  for (__int128 rest = integers_; rest != 0;) {
    const auto part = static_cast<double>(rest);
    all.add_double(part);
    rest -= static_cast<__int128>(part);
  }
  return all.round_doubles();
}

// As in MongoDB, the other types are summed first, and doubles give all their 34 digits.
Decimal Sum::to_decimal() const {
  if (const auto special = rare_->non_finite_total()) return decimal::from_double(*special);
  const double high = round_doubles();
  if (!std::isfinite(high)) return decimal::from_double(high);
  Sum low = *this;
  low.add_double(-high);
  Decimal others = decimal::add(decimal_of(integers_), decimal_math::from_double_in_full(high));
  others = decimal::add(others, decimal_math::from_double_in_full(low.round_doubles()));
  Decimals all = rare_->decimals;
  all.change(others, 1);
  return all.total();
}

Value Sum::total(Arena& arena) const {
  if (has_decimals()) return decimal_value(to_decimal(), arena);
  if (doubles_ != 0 || !fits_long(integers_)) return to_double();
  const auto whole = static_cast<std::int64_t>(integers_);
  return longs_ != 0 ? Value(whole) : Value::narrowest(whole);
}

Value Sum::mean(std::int64_t count, Arena& arena) const {
  if (!has_decimals()) return to_double() / static_cast<double>(count);
  return decimal_value(decimal::divide(to_decimal(), decimal::from_long(count)), arena);
}

void Sum::encode(Buffer& out) const {
  const bool has_integers = integers_ != 0 || longs_ != 0;
  const bool has_doubles = doubles_ != 0 || high_ != 0 || low_ != 0;
  out.put(static_cast<std::uint8_t>((has_integers ? kIntegers : 0) | (has_doubles ? kDoubles : 0) |
                                    (rare_ ? kRare : 0)));
  if (has_integers) {
    out.put(longs_);
    out.put(integers_);
  }
  if (has_doubles) {
    out.put(doubles_);
    out.put(std::array{high_, low_});
  }
  if (!rare_) return;
  put_big(out, rare_->doubles);
  rare_->decimals.encode(out);
  out.put(rare_->non_finite);
}

void Sum::add_encoded(ByteReader& encoded) {
  const auto parts = encoded.get<std::uint8_t>();
  if ((parts & kIntegers) != 0) {
    longs_ += encoded.get<std::int64_t>();
    integers_ += encoded.get<__int128>();
  }
  if ((parts & kDoubles) != 0) {
    doubles_ += encoded.get<std::int64_t>();
    for (const double part : encoded.get<std::array<double, 2>>()) {
      if (!std::isfinite(part)) fail(ErrorCode::kProtocolError, "A partial sum is malformed");
      add_double(part);
    }
  }
  if ((parts & kRare) == 0) return;
  rare().doubles += get_big(encoded);
  rare_->decimals.add_encoded(encoded);
  for (std::uint8_t kind = 0; kind < kNonFiniteKinds; ++kind) {
    rare_->count(NonFinite{kind}, encoded.get<std::int64_t>());
  }
}

void Sum::save(Builder& out) const {
  Buffer encoded;
  encode(encoded);
  out.add("sum", Binary{encoded.view()});
}

void Sum::add_saved(DocumentView saved) {
  ByteReader encoded(Fields(saved, "partial sum").required("sum", Type::kBinary).bytes());
  add_encoded(encoded);
}

}  // namespace ostraca::query
