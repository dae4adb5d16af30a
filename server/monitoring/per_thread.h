#pragma once

#include <array>
#include <atomic>
#include <cstddef>

namespace ostraca {

inline constexpr std::size_t kThreadSlots = 64;

// The current thread's number below kThreadSlots. Threads share one only if there are more.
inline std::size_t thread_slot() {
  static constinit std::atomic<std::size_t> threads = 0;
  thread_local const std::size_t slot = threads++ % kThreadSlots;
  return slot;
}

// A part for each thread, so that the loops never contend for a lock or a cache line. A Part must
// still be thread-safe, since whoever reports visits them all.
template <class Part>
class PerThread {
 public:
  Part& mine() { return slots_[thread_slot()].part; }

  template <class Visit>
  void for_each(Visit visit) {
    for (Slot& slot : slots_) visit(slot.part);
  }

 private:
  struct alignas(64) Slot {
    Part part{};
  };
  std::array<Slot, kThreadSlots> slots_;
};

}  // namespace ostraca
