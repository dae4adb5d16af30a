#pragma once

#include <cstdint>
#include <deque>
#include <mutex>
#include <vector>

#include "proto/document.h"

namespace ostraca {

class Operation;

// The last few commands that were logged as slow, for the dashboard. Thread-safe.
class SlowCommands {
 public:
  static constexpr std::size_t kKept = 25;

  // {time, millis, name, ns, command, client}: all that can be known of one that is still running.
  // The time is in milliseconds since 1970, and the command is text.
  static Document describe(const Operation& operation, std::int64_t millis);

  // `entry` is the profiler's, from which the plan, the effort and the error are added. It also
  // gets a number, which tells it from the others.
  void add(const Operation& operation, DocumentView entry);

  std::vector<Document> recent() const;
  std::int64_t total() const;

 private:
  mutable std::mutex mutex_;
  std::deque<Document> recent_;
  std::int64_t total_ = 0;
};

}  // namespace ostraca
