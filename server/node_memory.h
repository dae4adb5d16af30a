#pragma once

#include <atomic>
#include <cstdint>

#include "proto/document.h"
#include "server/message_memory.h"
#include "server/query/memory_account.h"

namespace ostraca {

class Parameters;

// The memory that clients can make this process take, beside its caches. Each limit is a parameter,
// which by default follows from the node's one memory setting. Thread-safe.
struct NodeMemory {
  NodeMemory(std::uint64_t node_bytes, const Parameters& parameters);

  query::MemoryAccount::Limits query_limits() const;
  std::size_t transactions_limit() const;
  MessageMemory::Limits message_limits() const;
  MessageMemory::Limits spool_limits() const;
  Document describe() const;  // For serverStatus.

  const std::uint64_t node_bytes;
  const Parameters& parameters;
  std::atomic<std::size_t> query_bytes = 0;
  std::atomic<std::size_t> transaction_bytes = 0;
  MessageMemory requests;
  MessageMemory replies;
  MessageMemory spooled_replies;  // Those that wait on disk instead.
};

}  // namespace ostraca
