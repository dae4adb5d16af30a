#pragma once

#include <array>
#include <atomic>
#include <cstdint>

#include "server/monitoring/per_thread.h"
#include "server/net/task.h"

namespace ostraca {

enum class Count {
  kBytesIn,
  kBytesOut,
  kRequests,
  kErrors,
  kExpiryPasses,
  kExpiredDocuments,
  kInternalErrors
};

// What serverStatus reports of the network and of failures. Any thread.
struct Counters {
  void add(Count count, std::size_t amount = 1) {
    counts_.mine()[static_cast<std::size_t>(count)].fetch_add(static_cast<std::int64_t>(amount),
                                                              std::memory_order_relaxed);
  }
  std::int64_t total(Count count) {
    std::int64_t sum = 0;
    counts_.for_each([&](const Counts& part) { sum += part[static_cast<std::size_t>(count)]; });
    return sum;
  }

  const net::Deadline started = net::Clock::now();
  std::atomic<std::int64_t> open_connections = 0;
  std::atomic<std::int64_t> accepted_connections = 0;
  std::atomic<std::int64_t> rejected_connections = 0;

 private:
  using Counts =
      std::array<std::atomic<std::int64_t>, static_cast<std::size_t>(Count::kInternalErrors) + 1>;
  PerThread<Counts> counts_;
};

}  // namespace ostraca
