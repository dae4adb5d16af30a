#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <string>

#include "proto/document.h"
#include "proto/function_ref.h"

// The room on the disk of this process's data. Whatever can be refused is refused while a reserve
// is still free, so that what cannot be, such as the log of a drop, finds room. Without a Watch
// the disk is never low. Thread-safe.
namespace ostraca::disk {

// Looks at the disk from a thread of its own, the more often the fuller it is. One at a time.
class Watch {
 public:
  // The reserve must outlive it. Zero stands for the default.
  Watch(std::string folder, const std::atomic<std::int64_t>& reserve_megabytes);
  ~Watch();

  Document describe() const;  // For serverStatus.

  struct Impl;

 private:
  std::unique_ptr<Impl> impl_;
};

bool is_low();
// Throws Error(OutOfDiskSpace) if it is.
void require_room();
// Whether work that may free space in the end can have this much more first. It asks the disk.
bool can_lend(std::uint64_t bytes);

// For a write that must not fail and is safe to repeat: blocks the thread, and repeats it, for as
// long as it throws Error(OutOfDiskSpace).
void insist(FunctionRef<void()> write);

}  // namespace ostraca::disk
