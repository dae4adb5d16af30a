#include "shard/bucket/codec/reals.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <optional>

#include "shard/bucket/codec/integers.h"

namespace ostraca::shard::codec {
namespace {

// All that a double holds exactly, so that dividing by one rounds as parsing the decimal did.
constexpr double kPowersOfTen[] = {1e0,  1e1,  1e2,  1e3,  1e4,  1e5,  1e6,  1e7,
                                   1e8,  1e9,  1e10, 1e11, 1e12, 1e13, 1e14, 1e15,
                                   1e16, 1e17, 1e18, 1e19, 1e20, 1e21, 1e22};
constexpr std::size_t kExponents = std::size(kPowersOfTen);
// Any double is near a decimal with more digits than this, which then saves nothing.
constexpr double kMaxScaled = 1e14;
constexpr std::uint64_t kSignBit = 1ULL << 63;

// The first byte: an exponent with flags, or kBits.
constexpr unsigned kSingle = 0x20;
constexpr unsigned kCorrected = 0x40;
constexpr unsigned kBits = 0x80;

std::uint64_t bits_of(double number) { return std::bit_cast<std::uint64_t>(number); }

struct Scale {
  std::size_t exponent = 0;
  bool single = false;  // The decimals went through a 32-bit float: 20.1 is 20.100000381469727.

  // Empty if it is too large, or NaN.
  std::optional<std::int64_t> scaled(double number) const {
    constexpr double kRounder = 0x1.8p52;  // A sum of this size has no fraction.
    const double product = number * kPowersOfTen[exponent];
    if (!(std::abs(product) < kMaxScaled)) return std::nullopt;
    return static_cast<std::int64_t>(product + kRounder - kRounder);
  }
  double quotient(std::int64_t integer) const {
    const double exact = static_cast<double>(integer) / kPowersOfTen[exponent];
    return single ? static_cast<float>(exact) : exact;
  }
  std::int64_t correction(double number, std::int64_t integer) const {
    return static_cast<std::int64_t>(bits_of(number) - bits_of(quotient(integer)));
  }
};

// The least exponent that gives a number but for rounding errors, or kExponents.
std::size_t least_exponent(double number, bool single) {
  constexpr std::int64_t kNear = 8;
  for (Scale scale{0, single}; scale.exponent < kExponents; ++scale.exponent) {
    const auto integer = scale.scaled(number);
    if (!integer) break;
    const std::int64_t correction = scale.correction(number, *integer);
    if (correction >= -kNear && correction <= kNear) return scale.exponent;
  }
  return kExponents;
}

// Weighs the digits that every number pays for against the numbers that need more.
std::optional<Scale> choose_scale(std::span<const double> sample, bool single) {
  constexpr std::size_t kDigitCost = 10;  // In thirds of a bit.
  constexpr std::size_t kMissCost = 3 * 56;
  std::array<std::uint8_t, kExponents + 1> needing{};
  for (const double number : sample) ++needing[least_exponent(number, single)];
  if (2 * needing[kExponents] > sample.size()) return std::nullopt;
  Scale best{0, single};
  std::size_t best_cost = SIZE_MAX;
  std::size_t misses = sample.size();
  for (std::size_t exponent = 0; misses > needing[kExponents]; ++exponent) {
    misses -= needing[exponent];
    const std::size_t cost = sample.size() * exponent * kDigitCost + misses * kMissCost;
    if (needing[exponent] == 0 || cost >= best_cost) continue;
    best.exponent = exponent;
    best_cost = cost;
  }
  return best;
}

std::optional<Scale> choose_scale(std::span<const double> numbers) {
  constexpr std::size_t kMaxSample = 48;
  // More digits than these, in what a float holds, are the float's own rounding error.
  constexpr std::size_t kFloatDigits = 6;
  std::array<double, kMaxSample> taken;
  const std::span sample(taken.data(),
                         std::min({numbers.size(), 4 + numbers.size() / 8, kMaxSample}));
  for (std::size_t i = 0; i < sample.size(); ++i) {
    sample[i] = numbers[i * numbers.size() / sample.size()];
  }
  const auto scale = choose_scale(sample, false);
  if (scale && scale->exponent <= kFloatDigits) return scale;
  const auto is_float = [](double number) { return static_cast<float>(number) == number; };
  return std::ranges::all_of(sample, is_float) ? choose_scale(sample, true) : scale;
}

void put_decimals(std::span<const double> numbers, Scale scale, Buffer& out) {
  Scratch<std::int64_t> integers;
  Scratch<std::int64_t> corrections;
  std::int64_t integer = 0;
  bool corrected = false;
  for (std::size_t i = 0; i < numbers.size(); ++i) {
    // What has no integer repeats the one before, and so does not widen the others.
    integers[i] = integer = scale.scaled(numbers[i]).value_or(integer);
    corrections[i] = scale.correction(numbers[i], integer);
    corrected |= corrections[i] != 0;
  }
  const unsigned flags = (scale.single ? kSingle : 0) | (corrected ? kCorrected : 0);
  out.put(static_cast<std::uint8_t>(scale.exponent | flags));
  put_integers({integers.data(), numbers.size()}, out);
  if (corrected) put_integers({corrections.data(), numbers.size()}, out);
}

// Reads an integer for each number, and adds it to the number's bits after a shift.
void add_to_bits(Reader& in, unsigned shift, std::span<double> numbers) {
  Scratch<std::int64_t> terms;
  get_integers(in, {terms.data(), numbers.size()});
  for (std::size_t i = 0; i < numbers.size(); ++i) {
    const std::uint64_t term = static_cast<std::uint64_t>(terms[i]) << shift;
    numbers[i] = std::bit_cast<double>(bits_of(numbers[i]) + term);
  }
}

void get_decimals(Reader& in, unsigned header, std::span<double> numbers) {
  const Scale scale{header & ~(kSingle | kCorrected), (header & kSingle) != 0};
  require_intact(scale.exponent < kExponents);
  Scratch<std::int64_t> integers;
  get_integers(in, {integers.data(), numbers.size()});
  for (std::size_t i = 0; i < numbers.size(); ++i) numbers[i] = scale.quotient(integers[i]);
  if ((header & kCorrected) != 0) add_to_bits(in, 0, numbers);
}

// Without their signs, numbers of like size share their high bits.
void put_bits(std::span<const double> numbers, Buffer& out) {
  Scratch<std::int64_t> magnitudes;
  Scratch<std::int64_t> signs;
  for (std::size_t i = 0; i < numbers.size(); ++i) {
    magnitudes[i] = static_cast<std::int64_t>(bits_of(numbers[i]) & ~kSignBit);
    signs[i] = std::signbit(numbers[i]) ? 1 : 0;
  }
  out.put(static_cast<std::uint8_t>(kBits));
  put_integers({magnitudes.data(), numbers.size()}, out);
  put_integers({signs.data(), numbers.size()}, out);
}

void get_bits(Reader& in, std::span<double> numbers) {
  std::ranges::fill(numbers, 0.0);
  add_to_bits(in, 0, numbers);
  add_to_bits(in, std::countr_zero(kSignBit), numbers);
}

}  // namespace

void put_reals(std::span<const double> numbers, Buffer& out) {
  if (const auto scale = choose_scale(numbers)) return put_decimals(numbers, *scale, out);
  put_bits(numbers, out);
}

void get_reals(Reader& in, std::span<double> numbers) {
  const unsigned header = in.get<std::uint8_t>();
  if (header == kBits) return get_bits(in, numbers);
  get_decimals(in, header, numbers);
}

void put_real(double number, Buffer& out) {
  const Scale scale{least_exponent(number, false)};
  if (scale.exponent < kExponents) return put_decimals({&number, 1}, scale, out);
  out.put(static_cast<std::uint8_t>(kBits));
  put_varint(out, big_endian(bits_of(number)));
}

double get_real(Reader& in) {
  const unsigned header = in.get<std::uint8_t>();
  if (header == kBits) return std::bit_cast<double>(big_endian(in.get_varint()));
  double number = 0;
  get_decimals(in, header, {&number, 1});
  return number;
}

}  // namespace ostraca::shard::codec
