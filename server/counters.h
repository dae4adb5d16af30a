#pragma once

#include <array>
#include <atomic>

#include "server/commands/command.h"
#include "server/net/task.h"

namespace ostraca {

// What serverStatus reports. Any thread.
struct Counters {
  void count_command(Action action) {
    commands_[static_cast<std::size_t>(action)].fetch_add(1, std::memory_order_relaxed);
  }
  std::int64_t commands(Action action) const { return commands_[static_cast<std::size_t>(action)]; }

  const net::Deadline started = net::Clock::now();
  std::atomic<std::int64_t> open_connections = 0;
  std::atomic<std::int64_t> accepted_connections = 0;
  std::atomic<std::int64_t> rejected_connections = 0;

 private:
  std::array<std::atomic<std::int64_t>, static_cast<std::size_t>(Action::kInternal) + 1>
      commands_{};
};

}  // namespace ostraca
