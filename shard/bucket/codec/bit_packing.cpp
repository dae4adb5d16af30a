#include "shard/bucket/codec/bit_packing.h"

#include <algorithm>
#include <bit>
#include <optional>

// A block is a byte with its width, the low bits of every number, and then:
//   if kPatched was added to the width, the count of patches, their width, their positions (a byte
//     each, or a bitmap if that is smaller), and their high bits;
//   if kUnary was, a section with, for each number, as many 0 bits as its high bits spell and a 1.
namespace ostraca::shard::codec {
namespace {

constexpr unsigned kPatched = 0x80;
constexpr unsigned kUnary = 65;
constexpr std::size_t kMaxUnaryWords = 3 * kBlockSize / 64;
// A wider field could straddle nine bytes, which one load does not reach. It takes a whole word.
constexpr unsigned kMaxPartialWidth = 57;

unsigned stored_width(unsigned width) { return width > kMaxPartialWidth ? 64 : width; }
std::uint64_t mask_of(unsigned width) { return width == 64 ? ~0ULL : (1ULL << width) - 1; }
std::size_t bytes_of(std::size_t count, unsigned width) { return (count * width + 7) / 8; }
bool uses_bitmap(std::size_t patches, std::size_t count) { return patches > bytes_of(count, 1); }

void put_bits(std::span<const std::uint64_t> numbers, unsigned width, Buffer& out) {
  if (width == 0) return;
  const std::size_t size = bytes_of(numbers.size(), width);
  char* at = out.extend(size + sizeof(std::uint64_t));
  const std::uint64_t mask = mask_of(width);
  std::uint64_t word = 0;
  unsigned filled = 0;
  for (const std::uint64_t number : numbers) {
    word |= (number & mask) << filled;
    filled += width;
    if (filled < 64) continue;
    store(at, word);
    at += sizeof word;
    filled -= 64;
    word = filled == 0 ? 0 : (number & mask) >> (width - filled);
  }
  store(at, word);
  out.truncate(out.size() - sizeof word);
}

void get_bits(Reader& in, unsigned width, std::span<std::uint64_t> numbers) {
  require_intact(width == stored_width(width));
  if (width == 0) return std::fill(numbers.begin(), numbers.end(), 0);
  const std::string_view bytes = in.take(bytes_of(numbers.size(), width));
  // The last loads reach past the bits.
  char padded[(kBlockSize + 1) * sizeof(std::uint64_t)];
  const char* from = bytes.data();
  if (in.rest().size() < sizeof(std::uint64_t)) {
    store(std::ranges::copy(bytes, padded).out, std::uint64_t{0});
    from = padded;
  }
  const std::uint64_t mask = mask_of(width);
  std::size_t bit = 0;
  for (std::uint64_t& number : numbers) {
    number = load<std::uint64_t>(from + bit / 8) >> bit % 8 & mask;
    bit += width;
  }
}

struct Split {
  unsigned low_width = 0;
  unsigned high_width = 0;  // 0 without patches.
  std::size_t bits = 0;
};

Split best_split(std::span<const std::uint64_t> numbers) {
  constexpr std::size_t kPatchHeaderBits = 16;
  std::array<std::uint16_t, 65> of_width{};
  std::uint64_t all = 0;
  for (const std::uint64_t number : numbers) {
    ++of_width[std::bit_width(number)];
    all |= number;
  }
  const std::size_t count = numbers.size();
  const unsigned widest = std::bit_width(all);
  Split best{stored_width(widest), 0, count * stored_width(widest)};
  std::size_t patches = 0;
  for (unsigned low = widest; low-- > 0 && patches < count;) {
    patches += of_width[low + 1];
    const unsigned high = stored_width(widest - low);
    const std::size_t bits =
        count * low + kPatchHeaderBits + std::min(8 * patches, count) + patches * high;
    if (bits < best.bits && low <= kMaxPartialWidth) best = {low, high, bits};
  }
  return best;
}

void put_patches(std::span<const std::uint64_t> block, Split split, Buffer& out) {
  std::uint64_t highs[kBlockSize];
  char positions[kBlockSize];
  std::size_t patches = 0;
  for (std::size_t i = 0; i < block.size(); ++i) {
    highs[patches] = block[i] >> split.low_width;
    positions[patches] = static_cast<char>(i);
    patches += highs[patches] != 0 ? 1 : 0;
  }
  out.put(static_cast<std::uint8_t>(patches));
  out.put(static_cast<std::uint8_t>(split.high_width));
  if (uses_bitmap(patches, block.size())) {
    char bitmap[kBlockSize / 8] = {};
    for (const char position : std::span(positions, patches)) {
      bitmap[position / 8] |= static_cast<char>(1 << position % 8);
    }
    out.append({bitmap, bytes_of(block.size(), 1)});
  } else {
    out.append({positions, patches});
  }
  put_bits({highs, patches}, split.high_width, out);
}

// Reads a bitmap as the list of its set bits.
std::string_view get_bitmap(Reader& in, std::size_t count, char (&positions)[kBlockSize]) {
  std::uint64_t words[kBlockSize / 64] = {};
  std::ranges::copy(in.take(bytes_of(count, 1)), reinterpret_cast<char*>(words));
  std::size_t found = 0;
  for (std::size_t i = 0; i < std::size(words); ++i) {
    for (std::uint64_t word = words[i]; word != 0; word &= word - 1) {
      positions[found++] = static_cast<char>(64 * i + std::countr_zero(word));
    }
  }
  return {positions, found};
}

void apply_patches(Reader& in, unsigned low_width, std::span<std::uint64_t> block) {
  const std::size_t patches = in.get<std::uint8_t>();
  const unsigned high_width = in.get<std::uint8_t>();
  char listed[kBlockSize];
  const std::string_view positions =
      uses_bitmap(patches, block.size()) ? get_bitmap(in, block.size(), listed) : in.take(patches);
  require_intact(positions.size() == patches && low_width < 64);
  std::uint64_t highs[kBlockSize];
  get_bits(in, high_width, {highs, patches});
  for (std::size_t i = 0; i < patches; ++i) {
    const auto position = static_cast<std::uint8_t>(positions[i]);
    require_intact(position < block.size());
    block[position] |= highs[i] << low_width;
  }
}

// The width that makes a Rice code clearly smaller than `bits`, if any: it is slower to read.
std::optional<unsigned> unary_width(std::span<const std::uint64_t> block, std::size_t bits) {
  constexpr std::size_t kHeaderBits = 12;
  if (bits < block.size() || bits > kMaxPartialWidth * block.size()) return std::nullopt;
  unsigned __int128 total = 0;
  for (const std::uint64_t number : block) total += number;
  // The mean is then under two units of the high bits, which bounds the unary part.
  const auto half_mean = static_cast<std::uint64_t>(total / 2 / block.size());
  const unsigned width = std::bit_width(half_mean);
  if (width > kMaxPartialWidth) return std::nullopt;
  std::size_t size = kHeaderBits + block.size() * (width + 1);
  for (const std::uint64_t number : block) size += number >> width;
  return size + bits / 64 < bits ? std::optional(width) : std::nullopt;
}

void put_unary(std::span<const std::uint64_t> block, unsigned low_width, Buffer& out) {
  std::uint64_t words[kMaxUnaryWords] = {};
  std::size_t bit = 0;
  for (const std::uint64_t number : block) {
    bit += number >> low_width;
    words[bit / 64] |= 1ULL << bit % 64;
    ++bit;
  }
  put_section(out, {reinterpret_cast<const char*>(words), bytes_of(bit, 1)});
}

void apply_unary(Reader& in, unsigned low_width, std::span<std::uint64_t> block) {
  std::uint64_t words[kMaxUnaryWords] = {};
  std::ranges::copy(in.take(in.get_count(0, sizeof words)), reinterpret_cast<char*>(words));
  std::size_t ones = 0;
  for (const std::uint64_t word : words) ones += std::popcount(word);
  require_intact(ones == block.size());
  std::uint64_t* number = block.data();
  std::size_t start = 0;
  for (std::size_t i = 0; i < std::size(words); ++i) {
    for (std::uint64_t word = words[i]; word != 0; word &= word - 1) {
      const std::size_t end = 64 * i + std::countr_zero(word);
      *number++ |= (end - start) << low_width;
      start = end + 1;
    }
  }
}

void put_block(std::span<const std::uint64_t> block, Buffer& out) {
  const Split split = best_split(block);
  if (const auto width = unary_width(block, split.bits)) {
    out.put(static_cast<std::uint8_t>(*width + kUnary));
    put_bits(block, *width, out);
    return put_unary(block, *width, out);
  }
  out.put(static_cast<std::uint8_t>(split.low_width + (split.high_width != 0 ? kPatched : 0)));
  put_bits(block, split.low_width, out);
  if (split.high_width != 0) put_patches(block, split, out);
}

void get_block(Reader& in, std::span<std::uint64_t> block) {
  const unsigned header = in.get<std::uint8_t>();
  if (header < kUnary) return get_bits(in, header, block);
  const unsigned width = header - (header < kPatched ? kUnary : kPatched);
  get_bits(in, width, block);
  (header < kPatched ? apply_unary : apply_patches)(in, width, block);
}

}  // namespace

void pack(std::span<const std::uint64_t> numbers, Buffer& out) {
  for (std::size_t first = 0; first < numbers.size(); first += kBlockSize) {
    put_block(block_at(numbers, first), out);
  }
}

void unpack(Reader& in, std::span<std::uint64_t> numbers) {
  for (std::size_t first = 0; first < numbers.size(); first += kBlockSize) {
    get_block(in, block_at(numbers, first));
  }
}

std::size_t packed_bits(std::span<const std::uint64_t> numbers) { return best_split(numbers).bits; }

}  // namespace ostraca::shard::codec
