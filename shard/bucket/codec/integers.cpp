#include "shard/bucket/codec/integers.h"

#include <algorithm>
#include <cmath>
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
constexpr std::size_t kMaxBlocks = kMaxValues / kBlockSize;

// What is taken from each number, to leave its *difference*.
enum class Prediction : std::uint8_t {
  kLine,      // Its place on a straight line from the first, which may be level.
  kPrevious,  // The number before.
  kMomentum,  // That, and the delta before.
};

// How a number becomes a small residual.
struct Model {
  Prediction prediction = Prediction::kLine;
  Word slope = 0;
  bool centered = false;  // The bases are a typical difference, and not each block's least.
  std::array<Word, kMaxBlocks> bases{};

  Word residual(Word difference, std::size_t position) const {
    const Word offset = difference - bases[position / kBlockSize];
    return centered ? zigzag(offset) : offset;
  }
};

// The best model so far.
struct Choice {
  Model model;
  std::span<Word> differences;
  std::size_t bits = std::numeric_limits<std::size_t>::max();
};

std::size_t blocks_of(std::size_t count) { return (count + kBlockSize - 1) / kBlockSize; }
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

// Tries both kinds of base on a sample of the differences.
void consider(Model model, std::span<Word> differences, Choice& choice) {
  const std::size_t count = std::min(kSampleSize, differences.size());
  std::array<std::size_t, kSampleSize> positions;
  std::array<Word, kSampleSize> sample;
  for (std::size_t i = 0; i < count; ++i) {
    // The uneven offset keeps the sample out of step with any period in the data.
    positions[i] =
        (i * kSampleSize + i * i % kSampleSize) * differences.size() / (count * kSampleSize);
    sample[i] = differences[positions[i]];
  }
  std::ranges::nth_element(sample.begin(), sample.begin() + count / 2, sample.begin() + count, {},
                           as_signed);
  const Word median = sample[count / 2];
  const auto weigh = [&] {
    for (std::size_t i = 0; i < count; ++i) {
      sample[i] = model.residual(differences[positions[i]], positions[i]);
    }
    const std::size_t bits = packed_bits({sample.data(), count});
    if (bits < choice.bits) choice = {model, differences, bits};
  };
  for (std::size_t block = 0; block < blocks_of(differences.size()); ++block) {
    model.bases[block] = std::ranges::min(block_at(differences, block * kBlockSize), {}, as_signed);
  }
  weigh();
  model.centered = true;
  model.bases.fill(median);
  weigh();
}

void put_direct(Words numbers, Buffer& out);
void get_direct(Reader& in, std::span<Word> numbers);

void put_packed(Words numbers, Buffer& out) {
  const std::size_t count = numbers.size() - 1;
  Scratch<Word> space[4];
  const std::span deltas(space[0].data(), count);
  const std::span levels(space[1].data(), count);
  const std::span turns(space[2].data(), count);
  const std::span deviations(space[3].data(), count);
  for (std::size_t i = 0; i < count; ++i) deltas[i] = numbers[i + 1] - numbers[i];
  const Word divisor = take_out_divisor(deltas);
  std::partial_sum(deltas.begin(), deltas.end(), levels.begin());
  std::adjacent_difference(deltas.begin(), deltas.end(), turns.begin());

  Choice choice;
  consider({Prediction::kLine}, levels, choice);
  consider({Prediction::kPrevious}, deltas, choice);
  consider({Prediction::kMomentum}, turns, choice);
  // Times on a schedule stray from a line by their jitter, and from each other by twice that.
  const auto slope = static_cast<Word>(
      std::llround(static_cast<double>(as_signed(levels.back())) / static_cast<double>(count)));
  if (slope != 0) {
    for (std::size_t i = 0; i < count; ++i) deviations[i] = levels[i] - slope * (i + 1);
    consider({Prediction::kLine, slope}, deviations, choice);
  }
  const auto& [model, residuals, bits] = choice;
  for (std::size_t i = 0; i < count; ++i) residuals[i] = model.residual(residuals[i], i);

  out.put(Form::kPacked);
  put_signed(out, numbers[0]);
  put_varint(out, divisor);
  put_varint(out, static_cast<unsigned>(model.prediction) << 1 | (model.centered ? 1 : 0));
  if (model.prediction == Prediction::kLine) put_signed(out, model.slope);
  put_direct({model.bases.data(), blocks_of(count)}, out);
  pack(residuals, out);
}

Model get_model(Reader& in, std::size_t count) {
  const std::size_t code = in.get_count(0, static_cast<unsigned>(Prediction::kMomentum) << 1 | 1);
  Model model{.prediction = static_cast<Prediction>(code >> 1), .centered = (code & 1) != 0};
  if (model.prediction == Prediction::kLine) model.slope = in.get_signed();
  get_direct(in, {model.bases.data(), blocks_of(count)});
  return model;
}

void get_packed(Reader& in, std::span<Word> numbers) {
  // This also ends the recursion through a model's bases.
  require_intact(numbers.size() >= kMinPacked);
  Word number = numbers[0] = in.get_signed();
  const Word divisor = in.get_varint();
  const std::span rest = numbers.subspan(1);
  const Model model = get_model(in, rest.size());
  unpack(in, rest);
  if (model.centered) std::ranges::transform(rest, rest.begin(), unzigzag);
  Word delta = model.slope * divisor;
  for (std::size_t first = 0; first < rest.size(); first += kBlockSize) {
    const std::span block = block_at(rest, first);
    const Word base = model.bases[first / kBlockSize];
    switch (model.prediction) {
      case Prediction::kLine:
        for (Word& word : block) word = (number += delta) + (word + base) * divisor;
        break;
      case Prediction::kPrevious:
        for (Word& word : block) word = number += (word + base) * divisor;
        break;
      case Prediction::kMomentum:
        for (Word& word : block) word = number += delta += (word + base) * divisor;
    }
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
