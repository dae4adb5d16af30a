#pragma once

#include <cstddef>
#include <string_view>

#include "proto/error.h"
#include "server/query/memory_account.h"

namespace ostraca::query {

// Counts what one blocking stage holds. Every such stage grows only through charge(), so that is
// the one place where it learns that it must stop growing.
class MemoryBudget {
 public:
  MemoryBudget(std::string_view owner, std::size_t limit_bytes,
               ErrorCode code = ErrorCode::kQueryExceededMemoryLimitNoDiskUseAllowed)
      : owner_(owner), limit_bytes_(limit_bytes), code_(code) {}
  // For what lasts from one row to the next, and so counts towards the query's total as well.
  MemoryBudget(std::string_view owner, std::size_t limit_bytes, MemoryAccount* account,
               ErrorCode code = ErrorCode::kQueryExceededMemoryLimitNoDiskUseAllowed)
      : owner_(owner), limit_bytes_(limit_bytes), code_(code), claim_(account) {}

  void charge(std::size_t bytes) {
    used_bytes_ += bytes;
    if (used_bytes_ <= limit_bytes_) return claim_.hold(owner_, used_bytes_);
    fail(code_, "{} exceeded its memory limit of {} bytes, and cannot use the disk", owner_,
         limit_bytes_);
  }
  void release(std::size_t bytes) { used_bytes_ -= bytes; }
  std::size_t used_bytes() const { return used_bytes_; }

 private:
  std::string_view owner_;
  std::size_t limit_bytes_;
  ErrorCode code_;
  std::size_t used_bytes_ = 0;
  MemoryClaim claim_;
};

}  // namespace ostraca::query
