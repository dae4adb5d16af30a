#include "server/node_memory.h"

#include <algorithm>

#include "server/parameters.h"
#include "server/query/environment.h"

namespace ostraca {
namespace {

// However small its caches, a node takes what one client could ask of any other.
constexpr std::size_t kStagesInQuery = 10;
constexpr std::size_t kLeastPercentOfStageInNode = 128;
constexpr std::size_t kLeastTransactionBytes = std::size_t{640} << 20;
constexpr std::size_t kLeastMessageBytes = std::size_t{16} << 20;
constexpr std::size_t kSpooledForEachHeldByte = 128;
constexpr std::size_t kMostSpooledBytes = std::size_t{2} << 30;

std::size_t chosen_or(const std::atomic<std::int64_t>& parameter, std::size_t otherwise) {
  const auto chosen = static_cast<std::size_t>(parameter.load(std::memory_order_relaxed));
  return chosen != 0 ? chosen : otherwise;
}

Document use_of(std::size_t bytes, std::size_t limit) {
  return {{"bytes", static_cast<std::int64_t>(bytes)}, {"limit", static_cast<std::int64_t>(limit)}};
}

}  // namespace

NodeMemory::NodeMemory(std::uint64_t node_bytes, const Parameters& parameters)
    : node_bytes(node_bytes),
      parameters(parameters),
      requests([this] { return message_limits(); }),
      replies([this] { return message_limits(); }),
      spooled_replies([this] { return spool_limits(); }) {}

query::MemoryAccount::Limits NodeMemory::query_limits() const {
  const std::size_t stage =
      std::max(chosen_or(parameters.stage_memory_bytes, 0), query::kDefaultMemoryBudget);
  return {
      .own_bytes = chosen_or(parameters.query_memory_bytes, kStagesInQuery * stage),
      .node_bytes = chosen_or(parameters.all_queries_memory_bytes,
                              std::max(node_bytes / 2, stage / 100 * kLeastPercentOfStageInNode))};
}

std::size_t NodeMemory::transactions_limit() const {
  return chosen_or(parameters.all_transactions_memory_bytes,
                   std::max(node_bytes / 4, kLeastTransactionBytes));
}

MessageMemory::Limits NodeMemory::message_limits() const {
  return {chosen_or(parameters.message_memory_bytes, std::max(node_bytes / 16, kLeastMessageBytes)),
          std::chrono::milliseconds(parameters.stalled_client_millis)};
}

MessageMemory::Limits NodeMemory::spool_limits() const {
  const auto [held, stall] = message_limits();
  return {std::min(held, kMostSpooledBytes / kSpooledForEachHeldByte) * kSpooledForEachHeldByte,
          stall};
}

Document NodeMemory::describe() const {
  const std::size_t messages = message_limits().bytes;
  return {
      {"queries", use_of(query_bytes, query_limits().node_bytes)},
      {"transactions", use_of(transaction_bytes, transactions_limit())},
      {"requests", use_of(requests.used_bytes(), messages)},
      {"replies", use_of(replies.used_bytes(), messages)},
      {"spooledReplies", use_of(spooled_replies.used_bytes(), spool_limits().bytes)},
      {"stalledConnectionsClosed", requests.closed_connections() + replies.closed_connections() +
                                       spooled_replies.closed_connections()}};
}

}  // namespace ostraca
