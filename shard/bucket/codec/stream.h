#pragma once

#include <array>
#include <cstdint>
#include <string_view>

#include "proto/bytes.h"

// What the codecs of a bucket share. A codec does not store how many values it was given: its
// reader is told. None is given more than kMaxValues, so their work space is on the stack.
namespace ostraca::shard::codec {

inline constexpr std::size_t kMaxValues = 1024;
template <class T>
using Scratch = std::array<T, kMaxValues>;

[[noreturn]] void fail_damaged();  // Throws Error(UnsupportedFormat).

inline void require_intact(bool condition) {
  if (!condition) [[unlikely]] {
    fail_damaged();
  }
}

// Numbers near zero, of either sign, become small. Arithmetic in the codecs is modulo 2^64.
inline std::uint64_t zigzag(std::uint64_t number) { return number << 1 ^ (0 - (number >> 63)); }
inline std::uint64_t unzigzag(std::uint64_t code) { return code >> 1 ^ (0 - (code & 1)); }

// Seven bits to a byte, the lowest first.
inline void put_varint(Buffer& out, std::uint64_t number) {
  if (number < 0x80) return out.put(static_cast<std::uint8_t>(number));
  constexpr std::size_t kMaxBytes = 10;
  char* at = out.extend(kMaxBytes);
  for (; number >= 0x80; number >>= 7) *at++ = static_cast<char>(number | 0x80);
  *at++ = static_cast<char>(number);
  out.truncate(at - out.data());
}
inline void put_signed(Buffer& out, std::uint64_t number) { put_varint(out, zigzag(number)); }
inline void put_section(Buffer& out, std::string_view bytes) {
  put_varint(out, bytes.size());
  out.append(bytes);
}

// Reads bytes that may be damaged, and says so where a ByteReader would blame a peer.
class Reader : private ByteReader {
 public:
  using ByteReader::ByteReader;
  using ByteReader::done;
  using ByteReader::rest;

  std::string_view take(std::size_t count) {
    require_intact(count <= rest().size());
    return ByteReader::take(count);
  }
  template <class T>
  T get() {
    return load<T>(take(sizeof(T)).data());
  }
  std::uint64_t get_varint() {
    const std::uint64_t first = get<std::uint8_t>();
    return first < 0x80 ? first : finish_varint(first);
  }
  std::uint64_t get_signed() { return unzigzag(get_varint()); }
  std::size_t get_count(std::size_t least, std::size_t most) {
    const std::uint64_t count = get_varint();
    require_intact(count >= least && count <= most);
    return count;
  }
  std::string_view get_section() { return take(get_varint()); }

 private:
  std::uint64_t finish_varint(std::uint64_t first);
};

}  // namespace ostraca::shard::codec
