#pragma once

#include <atomic>
#include <cstddef>
#include <string_view>
#include <utility>

namespace ostraca::query {

// A holder that can spill or make do with less gives way early, to leave room for those that
// cannot.
enum class Need { kOptional, kVital };

// What the stages of one query hold together, as a part of a total for the whole node. Thread-safe.
class MemoryAccount {
 public:
  struct Limits {
    std::size_t own_bytes;
    std::size_t node_bytes;
  };

  // The total must outlive the account, and the account its claims.
  MemoryAccount(std::atomic<std::size_t>& node_total, Limits limits)
      : node_total_(node_total), limits_(limits) {}

  std::size_t room(Need need) const;
  bool try_add(std::size_t bytes, Need need);
  void remove(std::size_t bytes);
  // Throws Error(ExceededMemoryLimit), naming the limit that is nearer.
  [[noreturn]] void fail_full(std::string_view owner) const;

 private:
  std::atomic<std::size_t> used_bytes_ = 0;
  std::atomic<std::size_t>& node_total_;
  Limits limits_;
};

// One holder's part of an account. It grows in steps, so that most calls are one comparison, and a
// small holder never touches the account. Without an account it has no bound.
class MemoryClaim {
 public:
  explicit MemoryClaim(MemoryAccount* account = nullptr) : account_(account) {}
  MemoryClaim(MemoryClaim&& other) noexcept
      : account_(other.account_), counted_bytes_(std::exchange(other.counted_bytes_, 0)) {}
  MemoryClaim& operator=(MemoryClaim other) noexcept {
    std::swap(account_, other.account_);
    std::swap(counted_bytes_, other.counted_bytes_);
    return *this;
  }
  ~MemoryClaim() { release(); }

  // Each takes all that the holder now has, and not the difference.
  bool try_hold(std::size_t bytes, Need need) {
    return bytes <= kUncountedBytes + counted_bytes_ || grow(bytes, need);
  }
  void hold(std::string_view owner, std::size_t bytes) {
    if (!try_hold(bytes, Need::kVital)) account_->fail_full(owner);
  }
  // For a stage that spills if it is told false, and so fails here if it may not.
  bool hold_or_spill(std::string_view owner, std::size_t bytes, bool may_spill) {
    if (may_spill) return try_hold(bytes, Need::kOptional);
    hold(owner, bytes);
    return true;
  }

  void release() {
    if (counted_bytes_ != 0) account_->remove(std::exchange(counted_bytes_, 0));
  }

 private:
  static constexpr std::size_t kUncountedBytes = std::size_t{64} << 10;

  bool grow(std::size_t bytes, Need need);

  MemoryAccount* account_;
  std::size_t counted_bytes_ = 0;
};

}  // namespace ostraca::query
