#pragma once

#include <string_view>
#include <vector>

#include "proto/document.h"

namespace ostraca {

// Memory for values that die together. Not thread-safe. Moving it leaves its contents in place.
class Arena {
 public:
  // Unaligned.
  char* allocate(std::size_t size) {
    if (blocks_.empty() || blocks_.back().capacity() - blocks_.back().size() < size) grow(size);
    used_bytes_ += size;
    return blocks_.back().extend(size);
  }

  std::string_view copy_bytes(std::string_view bytes) {
    if (bytes.empty()) return {};
    return {static_cast<char*>(std::memcpy(allocate(bytes.size()), bytes.data(), bytes.size())),
            bytes.size()};
  }
  Value copy(Value value) { return value.relocated(copy_bytes(value.bytes()).data()); }
  DocumentView copy_document(DocumentView document) {
    return DocumentView(copy_bytes(document.bytes()).data());
  }

  std::size_t used_bytes() const { return used_bytes_; }
  // Frees everything, keeping one block for reuse.
  void clear();

 private:
  void grow(std::size_t size);

  std::vector<Buffer> blocks_;
  std::size_t used_bytes_ = 0;
};

}  // namespace ostraca
