#pragma once

#include <atomic>
#include <chrono>
#include <mutex>
#include <string>
#include <string_view>
#include <vector>

#include "proto/document.h"

namespace ostraca {

// The settings of --setParameter, setParameter and getParameter. Any thread.
class Parameters {
 public:
  std::atomic<std::int64_t> cursor_timeout_millis = 600'000;
  std::atomic<std::int64_t> max_open_cursors = 100'000;
  std::atomic<std::int64_t> slow_command_millis = 100;
  std::atomic<std::int64_t> transaction_lifetime_seconds = 60;
  std::atomic<std::int64_t> session_timeout_minutes = 30;
  std::atomic<bool> allow_disk_use_by_default = true;
  std::atomic<std::int64_t> stage_memory_bytes = std::int64_t{100} << 20;
  // For these four, zero is a share of the node's memory.
  std::atomic<std::int64_t> query_memory_bytes = 0;
  std::atomic<std::int64_t> all_queries_memory_bytes = 0;
  std::atomic<std::int64_t> all_transactions_memory_bytes = 0;
  std::atomic<std::int64_t> message_memory_bytes = 0;
  std::atomic<std::int64_t> stalled_client_millis = 10'000;
  std::atomic<std::int64_t> login_timeout_millis = 10'000;
  std::atomic<std::int64_t> max_message_bytes_before_login = 16384;
  std::atomic<std::int64_t> max_sessions = 1'000'000;
  std::atomic<std::int64_t> max_open_transactions = 20'000;
  std::atomic<std::int64_t> min_free_disk_megabytes = 0;  // Zero leaves the choice to the node.
  std::atomic<std::int64_t> max_apply_lag_bytes = std::int64_t{64} << 20;
  std::atomic<std::int64_t> query_threads = 0;  // Zero is one for each core.
  std::atomic<std::int64_t> parallel_scan_documents = 8192;
  std::atomic<bool> expiry_enabled = true;
  std::atomic<std::int64_t> expiry_period_seconds = 1;  // The least time between TTL passes.
  std::atomic<bool> quiet = false;                      // Keeps broken connections out of the log.
  std::atomic<bool> require_api_version = false;
  std::atomic<std::int64_t> localhost_exception = 1;
  std::atomic<std::int64_t> scram_sha1_iterations = 10'000;
  std::atomic<std::int64_t> scram_sha256_iterations = 15'000;
  std::atomic<unsigned> mechanisms = ~0U;  // A bit for each auth::Mechanism that clients may use.
  std::atomic<std::int64_t> enable_test_commands = 0;

  std::chrono::minutes session_timeout() const {
    return std::chrono::minutes(session_timeout_minutes.load());
  }

  // Once the settings of the command line are in. Throws Error if they do not go together.
  void finish_start_up();
  struct Entry {
    std::string_view name;
    OwnedValue value;
    bool at_start_up;  // When it can be set.
    bool at_run_time;
  };
  std::vector<Entry> all() const;
  // Both throw Error. A number may also be given as its text.
  OwnedValue get(std::string_view name) const;
  void set(std::string_view name, Value value);

  // hello reports it, if it is not empty.
  std::string service_descriptor() const;
  void set_service_descriptor(std::string_view text);

 private:
  mutable std::mutex mutex_;
  std::string service_descriptor_;
  bool started_ = false;
};

}  // namespace ostraca
