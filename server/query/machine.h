#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string_view>

#include "proto/function_ref.h"

namespace ostraca::query {

// A nameless file that only its query can reach, and that vanishes with this object or with the
// process. A call suspends a fiber rather than its loop. Failures throw Error.
class SpillFile {
 public:
  virtual ~SpillFile() = default;
  virtual void append(std::string_view bytes) = 0;
  virtual void read(std::uint64_t offset, std::span<char> bytes) = 0;
};

// The disk and the cores, as far as a query may use them. Thread-safe.
class Machine {
 public:
  virtual ~Machine() = default;

  virtual std::unique_ptr<SpillFile> create_spill_file() const = 0;
  // How many threads one query may keep busy.
  virtual std::size_t cores() const = 0;
  // Whether a scan of that many documents is worth dividing among them.
  virtual bool is_large_scan(std::int64_t documents) const = 0;
  // Calls work() off the event loops, on up to `threads` threads at once: on fewer if the cores
  // are busy with other queries, but on at least one. Waits for all, and rethrows a failure.
  virtual void run_aside(std::size_t threads, FunctionRef<void()> work) const = 0;
  // Lets a waiting event loop have this thread's core. For long work inside run_aside().
  virtual void give_way() const = 0;
  // Gives freed memory back to the system, since one thread does not reuse what another has freed.
  // It is slow: for inside run_aside().
  virtual void return_freed_memory() const = 0;
};

}  // namespace ostraca::query
