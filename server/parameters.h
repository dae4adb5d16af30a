#pragma once

#include <atomic>
#include <string_view>

#include "proto/document.h"

namespace ostraca {

// The settings of --setParameter, setParameter and getParameter. Any thread.
class Parameters {
 public:
  std::atomic<std::int64_t> cursor_timeout_millis = 600'000;
  std::atomic<std::int64_t> max_open_cursors = 100'000;
  std::atomic<std::int64_t> slow_command_millis = 100;
  std::atomic<std::int64_t> transaction_lifetime_seconds = 60;

  Document all() const;
  // Takes a number or its text, and returns the old value. Throws Error.
  std::int64_t set(std::string_view name, Value value);
};

}  // namespace ostraca
