#pragma once

#include <bit>
#include <cstdint>
#include <cstring>
#include <string_view>
#include <type_traits>

namespace ostraca {

static_assert(std::endian::native == std::endian::little, "BSON is read in place");

template <class T>
T load(const char* from) {
  static_assert(std::is_trivially_copyable_v<T>);
  T value;
  std::memcpy(&value, from, sizeof value);
  return value;
}

template <class T>
void store(char* to, T value) {
  static_assert(std::is_trivially_copyable_v<T>);
  std::memcpy(to, &value, sizeof value);
}

// To or from the byte order in which unsigned numbers sort as bytes do.
inline std::uint32_t big_endian(std::uint32_t value) { return __builtin_bswap32(value); }
inline std::uint64_t big_endian(std::uint64_t value) { return __builtin_bswap64(value); }

// Growable bytes. Unlike std::string it leaves new space uninitialised, and a move never changes
// the address of the contents, so views into it survive.
class Buffer {
 public:
  Buffer() = default;
  explicit Buffer(std::string_view bytes);
  Buffer(const Buffer& other) : Buffer(other.view()) {}
  Buffer(Buffer&& other) noexcept { swap(other); }
  Buffer& operator=(Buffer other) noexcept {
    swap(other);
    return *this;
  }
  ~Buffer() { __builtin_free(data_); }

  char* data() { return data_; }
  const char* data() const { return data_; }
  std::size_t size() const { return size_; }
  std::size_t capacity() const { return capacity_; }
  bool empty() const { return size_ == 0; }
  std::string_view view() const { return {data_, size_}; }

  void clear() { size_ = 0; }
  void truncate(std::size_t size) { size_ = size; }
  void reserve(std::size_t capacity) {
    if (capacity > capacity_) grow(capacity);
  }
  // Adds `count` uninitialised bytes and returns them.
  char* extend(std::size_t count) {
    reserve(size_ + count);
    size_ += count;
    return data_ + size_ - count;
  }
  // `bytes` must not lie in this buffer.
  void append(std::string_view bytes) {
    if (!bytes.empty()) std::memcpy(extend(bytes.size()), bytes.data(), bytes.size());
  }
  // Appends a number's bytes, little-endian.
  template <class T>
  void put(T value) {
    store(extend(sizeof value), value);
  }
  // Appends a 32-bit length and the bytes.
  void put_sized(std::string_view bytes) {
    put(static_cast<std::uint32_t>(bytes.size()));
    append(bytes);
  }

  void swap(Buffer& other) noexcept {
    std::swap(data_, other.data_);
    std::swap(size_, other.size_);
    std::swap(capacity_, other.capacity_);
  }

 private:
  void grow(std::size_t capacity);

  char* data_ = nullptr;
  std::size_t size_ = 0;
  std::size_t capacity_ = 0;
};

// Reads what Buffer wrote. Reading past the end throws Error(ProtocolError).
class ByteReader {
 public:
  explicit ByteReader(std::string_view bytes) : rest_(bytes) {}

  bool done() const { return rest_.empty(); }
  std::string_view rest() const { return rest_; }

  std::string_view take(std::size_t count) {
    if (count > rest_.size()) fail_short();
    const std::string_view taken(rest_.data(), count);
    rest_.remove_prefix(count);
    return taken;
  }
  template <class T>
  T get() {
    return load<T>(take(sizeof(T)).data());
  }
  std::string_view get_sized() { return take(get<std::uint32_t>()); }
  std::string_view get_cstring();

 private:
  [[noreturn]] static void fail_short();

  std::string_view rest_;
};

}  // namespace ostraca
