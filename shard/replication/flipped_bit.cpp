#include "shard/replication/flipped_bit.h"

#include <array>
#include <bit>
#include <climits>

#include "proto/bytes.h"

namespace ostraca::replication {
namespace {

// The locator names a block and a bit of a word. Leaving out which word makes it several times
// faster to compute, and costs a few tries.
constexpr std::size_t kWordBytes = sizeof(std::uint64_t);
constexpr std::size_t kBlockBytes = 8 * kWordBytes;
constexpr std::uint32_t kWordBits = kWordBytes * CHAR_BIT;
constexpr std::uint32_t kLocators = 1U << kFlipLocatorBits;
constexpr std::size_t kPeriodBytes = kLocators / kWordBits * kBlockBytes;

std::uint64_t fold(const char* block) {
  std::uint64_t folded = 0;
  for (std::size_t at = 0; at < kBlockBytes; at += kWordBytes) {
    folded ^= load<std::uint64_t>(block + at);
  }
  return folded;
}

bool try_flip(char& byte, std::uint32_t bit, FunctionRef<bool()> is_whole) {
  const char before = byte;
  byte = static_cast<char>(before ^ 1 << bit);
  if (is_whole()) return true;
  byte = before;
  return false;
}

}  // namespace

std::uint32_t flip_locator(std::string_view bytes) {
  std::uint64_t columns = 0;
  std::uint32_t odd_blocks = 0;
  std::uint32_t number = 0;
  const auto add = [&](const char* block) {
    const std::uint64_t folded = fold(block);
    columns ^= folded;
    odd_blocks ^= number++ * static_cast<std::uint32_t>(std::popcount(folded) % 2);
  };
  for (; bytes.size() >= kBlockBytes; bytes.remove_prefix(kBlockBytes)) add(bytes.data());
  std::array<char, kBlockBytes> last{};
  bytes.copy(last.data(), last.size());
  add(last.data());

  std::uint32_t locator = odd_blocks * kWordBits;
  for (; columns != 0; columns &= columns - 1) {
    locator ^= static_cast<std::uint32_t>(std::countr_zero(columns));
  }
  return locator % kLocators;
}

std::optional<std::size_t> undo_flip(std::span<char> bytes, std::uint32_t locator,
                                     FunctionRef<bool()> is_whole) {
  const std::uint32_t change = locator ^ flip_locator({bytes.data(), bytes.size()});
  const std::uint32_t bit = change % kWordBits;
  for (std::size_t block = change / kWordBits * kBlockBytes; block < bytes.size();
       block += kPeriodBytes) {
    for (std::size_t word = block; word < block + kBlockBytes; word += kWordBytes) {
      const std::size_t at = word + bit / CHAR_BIT;
      if (at < bytes.size() && try_flip(bytes[at], bit % CHAR_BIT, is_whole)) return at;
    }
  }
  return std::nullopt;
}

std::optional<std::size_t> undo_any_flip(std::span<char> bytes, FunctionRef<bool()> is_whole) {
  for (std::size_t at = 0; at < bytes.size(); ++at) {
    for (std::uint32_t bit = 0; bit < CHAR_BIT; ++bit) {
      if (try_flip(bytes[at], bit, is_whole)) return at;
    }
  }
  return std::nullopt;
}

}  // namespace ostraca::replication
