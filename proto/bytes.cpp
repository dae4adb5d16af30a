#include "proto/bytes.h"

#include <algorithm>
#include <cstdlib>
#include <new>

#include "proto/arena.h"
#include "proto/error.h"

namespace ostraca {
namespace {

constexpr std::size_t kFirstArenaBlockBytes = std::size_t{1} << 10;
// Blocks double up to this size; a larger one holds a single value and is not kept.
constexpr std::size_t kMaxArenaBlockBytes = std::size_t{1} << 20;
// AddressSanitizer sees only whole blocks, so under it each holds one value and none is reused.
constexpr bool kSharesArenaBlocks = !__has_feature(address_sanitizer);

}  // namespace

Buffer::Buffer(std::string_view bytes) { append(bytes); }

void Buffer::grow(std::size_t capacity) {
  // The first allocation is exact, since most buffers are filled once.
  capacity = std::max(capacity, 2 * capacity_);
  void* grown = std::realloc(data_, capacity);
  if (grown == nullptr) throw std::bad_alloc();
  data_ = static_cast<char*>(grown);
  capacity_ = capacity;
}

std::string_view ByteReader::get_cstring() {
  const std::size_t size = rest_.find('\0');
  if (size == std::string_view::npos) fail_short();
  return take(size + 1).substr(0, size);
}

void ByteReader::fail_short() { throw Error(ErrorCode::kProtocolError, "the message ends early"); }

void Arena::grow(std::size_t size) {
  const std::size_t doubled = blocks_.empty() ? 0 : 2 * blocks_.back().capacity();
  const std::size_t usual = std::clamp(doubled, kFirstArenaBlockBytes, kMaxArenaBlockBytes);
  Buffer block;
  block.reserve(std::max(size, kSharesArenaBlocks ? usual : 1));
  blocks_.push_back(std::move(block));
}

void Arena::clear() {
  used_bytes_ = 0;
  if (blocks_.empty()) return;
  if (!kSharesArenaBlocks || blocks_.back().capacity() > kMaxArenaBlockBytes) {
    blocks_.clear();
    return;
  }
  if (blocks_.size() > 1) {
    blocks_.front().swap(blocks_.back());
    blocks_.resize(1);
  }
  blocks_.front().clear();
}

}  // namespace ostraca
