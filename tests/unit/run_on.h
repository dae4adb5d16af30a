#pragma once

#include <exception>

#include "server/net/sync.h"

namespace ostraca::test {

// Runs `body` in a fiber, waits for it, and rethrows what it throws. The caller is blocked
// meanwhile, so the body may use Catch2's assertions.
inline void run_on(net::Loop& loop, FunctionRef<void()> body) {
  std::exception_ptr failure;
  net::Event finished;
  net::TaskGroup tasks;
  tasks.spawn(loop, [&] {
    try {
      body();
    } catch (...) {
      failure = std::current_exception();
    }
    finished.set();
  });
  finished.wait();
  if (failure) std::rethrow_exception(failure);
}

}  // namespace ostraca::test
