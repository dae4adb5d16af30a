#include "shard/bucket/codec/integers.h"

#include <algorithm>
#include <limits>
#include <numeric>
#include <utility>

#include "shard/bucket/codec/bit_packing.h"
#include "shard/bucket/codec/distinct.h"

namespace ostraca::shard::codec {
namespace {

// Unsigned, so that differences wrap.
using Word = std::uint64_t;
using Words = std::span<const Word>;

// It comes first, except that a lone number is only a varint.
enum class Form : std::uint8_t {
  kConstant,    // The number.
  kStride,      // The first, and the step.
  kVarints,     // The first, and each delta.
  kPacked,      // The first, the divisor, a Model, and the packed residuals of the others.
  kDictionary,  // The count of entries, the entries, and each number's place among them.
};

// Fewer numbers do not repay the choosing of a model. Most are soon merged into a larger bucket.
constexpr std::size_t kMinPacked = 32;
constexpr std::size_t kSampleSize = 32;
constexpr unsigned kMaxOrder = 2;

// How a number becomes a small residual.
struct Model {
  unsigned order = 0;     // How often deltas are taken.
  bool centered = false;  // The base is a typical value, and not the least.
  Word base = 0;

  Word residual(Word difference) const {
    return centered ? zigzag(difference - base) : difference - base;
  }
};

std::int64_t as_signed(Word word) { return static_cast<std::int64_t>(word); }
Word magnitude(Word word) { return as_signed(word) < 0 ? 0 - word : word; }

bool has_constant_step(Words numbers) {
  const Word step = numbers[1] - numbers[0];
  for (std::size_t i = 2; i < numbers.size(); ++i) {
    if (numbers[i] - numbers[i - 1] != step) return false;
  }
  return true;
}

// Divides deltas, not all zero, by their greatest common divisor, and returns that.
Word take_out_divisor(std::span<Word> deltas) {
  Word divisor = 0;
  for (const Word delta : deltas) {
    const Word size = magnitude(delta);
    if (size == divisor || (divisor != 0 && size % divisor == 0)) continue;
    divisor = std::gcd(divisor, size);
    if (divisor == 1) return 1;
  }
  for (Word& delta : deltas) {
    const Word quotient = magnitude(delta) / divisor;
    delta = as_signed(delta) < 0 ? 0 - quotient : quotient;
  }
  return divisor;
}

// Tries both bases on a sample of the differences of one order.
void consider(unsigned order, Words differences, Model& best, std::size_t& best_bits) {
  std::array<Word, kSampleSize> sample;
  const std::size_t count = std::min(kSampleSize, differences.size());
  for (std::size_t i = 0; i < count; ++i) {
    // The uneven offset keeps the sample out of step with any period in the data.
    const std::size_t stretch = differences.size() / count;
    sample[i] = differences[i * differences.size() / count + i * i % 31 % stretch];
  }
  std::ranges::nth_element(sample.begin(), sample.begin() + count / 2, sample.begin() + count, {},
                           as_signed);
  std::int64_t least = std::numeric_limits<std::int64_t>::max();
  for (const Word difference : differences) least = std::min(least, as_signed(difference));
  for (const Model model :
       {Model{order, false, static_cast<Word>(least)}, Model{order, true, sample[count / 2]}}) {
    std::array<Word, kSampleSize> residuals;
    for (std::size_t i = 0; i < count; ++i) residuals[i] = model.residual(sample[i]);
    const std::size_t bits = packed_bits({residuals.data(), count});
    if (bits >= best_bits) continue;
    best = model;
    best_bits = bits;
  }
}

void put_packed(Words numbers, Buffer& out) {
  const std::size_t count = numbers.size() - 1;
  Scratch<Word> of_order[kMaxOrder + 1];
  const std::span deltas(of_order[1].data(), count);
  for (std::size_t i = 0; i < count; ++i) deltas[i] = numbers[i + 1] - numbers[i];
  const Word divisor = take_out_divisor(deltas);
  std::partial_sum(deltas.begin(), deltas.end(), of_order[0].begin());
  std::adjacent_difference(deltas.begin(), deltas.end(), of_order[2].begin());

  Model model;
  std::size_t bits = std::numeric_limits<std::size_t>::max();
  for (unsigned order = 0; order <= kMaxOrder; ++order) {
    consider(order, {of_order[order].data(), count}, model, bits);
  }
  const std::span residuals(of_order[model.order].data(), count);
  for (Word& residual : residuals) residual = model.residual(residual);

  out.put(Form::kPacked);
  put_signed(out, numbers[0]);
  put_varint(out, divisor);
  put_varint(out, model.order << 1 | (model.centered ? 1 : 0));
  put_signed(out, model.base);
  pack(residuals, out);
}

void get_packed(Reader& in, std::span<Word> numbers) {
  Word number = numbers[0] = in.get_signed();
  const Word divisor = in.get_varint();
  const std::size_t model = in.get_count(0, kMaxOrder << 1 | 1);
  const Word base = in.get_signed();
  const std::span rest = numbers.subspan(1);
  unpack(in, rest);
  if ((model & 1) != 0) std::ranges::transform(rest, rest.begin(), unzigzag);
  Word delta = 0;
  switch (model >> 1) {
    case 0:
      for (Word& word : rest) word = number + (word + base) * divisor;
      break;
    case 1:
      for (Word& word : rest) word = number += (word + base) * divisor;
      break;
    default:
      for (Word& word : rest) word = number += delta += (word + base) * divisor;
  }
}

// Any form but a dictionary.
void put_direct(Words numbers, Buffer& out) {
  if (numbers.size() == 1) return put_signed(out, numbers[0]);
  if (has_constant_step(numbers)) {
    const Word step = numbers[1] - numbers[0];
    out.put(step == 0 ? Form::kConstant : Form::kStride);
    put_signed(out, numbers[0]);
    if (step != 0) put_signed(out, step);
  } else if (numbers.size() < kMinPacked) {
    out.put(Form::kVarints);
    Word previous = 0;
    for (const Word number : numbers) put_signed(out, number - std::exchange(previous, number));
  } else {
    put_packed(numbers, out);
  }
}

void get_direct(Reader& in, std::span<Word> numbers) {
  const Form form = numbers.size() == 1 ? Form::kConstant : in.get<Form>();
  switch (form) {
    case Form::kConstant: return std::fill(numbers.begin(), numbers.end(), in.get_signed());
    case Form::kStride: {
      Word next = in.get_signed();
      const Word step = in.get_signed();
      for (Word& number : numbers) number = std::exchange(next, next + step);
      return;
    }
    case Form::kVarints: {
      Word previous = 0;
      for (Word& number : numbers) number = previous += in.get_signed();
      return;
    }
    case Form::kPacked: return get_packed(in, numbers);
    default: fail_damaged();
  }
}

// Writes nothing if there are more than `limit` different numbers.
void put_dictionary(Words numbers, std::size_t limit, Buffer& out) {
  Distinct<Word> distinct(limit);
  Scratch<Word> places;
  for (std::size_t i = 0; i < numbers.size(); ++i) {
    places[i] = distinct.number(numbers[i]);
    if (places[i] == distinct.kFull) return;
  }
  // The commonest come first, which leaves the rare ones to patches.
  Scratch<std::uint16_t> uses{};
  for (std::size_t i = 0; i < numbers.size(); ++i) ++uses[places[i]];
  Scratch<std::uint16_t> by_use;
  const std::span order(by_use.data(), distinct.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, std::greater(), [&uses](std::size_t place) { return uses[place]; });
  Scratch<Word> entries;
  Scratch<std::uint16_t> rank_of;
  for (std::size_t rank = 0; rank < order.size(); ++rank) {
    entries[rank] = distinct[order[rank]];
    rank_of[order[rank]] = static_cast<std::uint16_t>(rank);
  }
  for (std::size_t i = 0; i < numbers.size(); ++i) places[i] = rank_of[places[i]];

  out.put(Form::kDictionary);
  put_varint(out, order.size());
  put_direct({entries.data(), order.size()}, out);
  put_direct({places.data(), numbers.size()}, out);
}

void get_dictionary(Reader& in, std::span<Word> numbers) {
  Scratch<Word> entries;
  const std::size_t count = in.get_count(1, numbers.size());
  get_direct(in, {entries.data(), count});
  get_direct(in, numbers);
  for (Word& number : numbers) {
    require_intact(number < count);
    number = entries[number];
  }
}

// Replaces what was written from `start` on, if a dictionary is smaller.
void try_dictionary(Words numbers, std::size_t start, Buffer& out) {
  const std::size_t direct_size = out.size() - start;
  const std::size_t bits_each = 8 * direct_size / numbers.size();
  if (bits_each < 2) return;
  // With more entries, the places alone would be about as wide as the numbers are.
  const std::size_t limit = std::size_t{1} << std::min<std::size_t>(bits_each - 1, 10);
  put_dictionary(numbers, std::min(limit, numbers.size() / 3), out);
  const std::size_t size = out.size() - start - direct_size;
  if (size == 0 || size >= direct_size) return out.truncate(start + direct_size);
  std::copy_n(out.data() + start + direct_size, size, out.data() + start);
  out.truncate(start + size);
}

}  // namespace

void put_integers(std::span<const std::int64_t> numbers, Buffer& out) {
  const Words words(reinterpret_cast<const Word*>(numbers.data()), numbers.size());
  const std::size_t start = out.size();
  put_direct(words, out);
  if (numbers.size() >= kMinPacked) try_dictionary(words, start, out);
}

void get_integers(Reader& in, std::span<std::int64_t> numbers) {
  const std::span words(reinterpret_cast<Word*>(numbers.data()), numbers.size());
  if (numbers.size() == 1 || Reader(in).get<Form>() != Form::kDictionary) {
    return get_direct(in, words);
  }
  in.get<Form>();
  get_dictionary(in, words);
}

void get_indexes(Reader& in, std::size_t limit, std::span<std::int64_t> indexes) {
  get_integers(in, indexes);
  for (const std::int64_t index : indexes) require_intact(static_cast<Word>(index) < limit);
}

}  // namespace ostraca::shard::codec
