#include <atomic>
#include <catch2/catch_test_macros.hpp>

#include "server/clock.h"
#include "server/net/stall.h"
#include "tests/unit/error_of.h"
#include "tests/unit/run_on.h"

namespace ostraca::test {
namespace {

using namespace std::chrono_literals;
using namespace net;

TEST_CASE("no wake-up is lost between loops and threads") {
  constexpr int kTasks = 6;
  constexpr int kTurns = 3000;
  Loop loops[] = {Loop("first"), Loop("second")};
  std::mutex mutex;
  Condition changed;
  int turn = 0;
  const auto take_turns = [&](int mine) {
    for (; mine < kTurns; mine += kTasks) {
      std::unique_lock lock(mutex);
      // Some waits also race with their own deadline.
      while (turn != mine) changed.wait(lock, mine % 5 == 0 ? Clock::now() + 20us : kNever);
      ++turn;
      changed.notify_all();
    }
  };
  TaskGroup tasks;
  for (int i = 0; i < 4; ++i) tasks.spawn(loops[i % 2], [&, i] { take_turns(i); });
  for (int i = 4; i < kTasks; ++i) tasks.spawn_thread("turns", [&, i] { take_turns(i); });
  std::unique_lock lock(mutex);
  CHECK(changed.wait_for(lock, [&] { return turn == kTurns; }, Clock::now() + 60s));
}

TEST_CASE("a mutex may be held while suspended") {
  Loop loop("test");
  run_on(loop, [] {
    Mutex mutex;
    int count = 0;
    run_concurrently(50, [&](std::size_t) {
      const std::lock_guard lock(mutex);
      const int seen = count;
      yield();
      count = seen + 1;
    });
    CHECK(count == 50);
  });
}

TEST_CASE("a later sleeper with an earlier deadline wakes first") {
  Loop loop("test");
  run_on(loop, [] {
    Event woke;
    const Deadline start = Clock::now();
    run_concurrently(2, [&](std::size_t index) {
      if (index == 0) {
        CHECK(woke.wait(start + 60s));
        return;
      }
      CHECK_FALSE(woke.wait(start + 5ms));
      woke.set();
    });
    CHECK(Clock::now() >= start + 5ms);
    CHECK(Clock::now() < start + 30s);
  });
}

TEST_CASE("stopping a group interrupts every kind of wait") {
  const std::function<void()> waits[] = {
      [] { sleep_for(Duration::max()); },
      [] { Event().wait(); },
      [] { run_blocking([] { sleep_for(1h); }); },
      [] { run_concurrently(3, [](std::size_t) { sleep_for(1h); }); },
      [] {
        while (true) cooperate();
      },
  };
  Loop loop("test");
  for (const Duration head_start : {0ms, 10ms}) {
    std::atomic<std::size_t> interrupted = 0;
    TaskGroup tasks;
    for (const auto& wait : waits) {
      const auto body = [&] {
        if (error_of(wait) == ErrorCode::kPrimarySteppedDown && is_interrupted()) ++interrupted;
      };
      tasks.spawn(loop, body);
      tasks.spawn_thread("waiter", body);
    }
    sleep_for(head_start);
    tasks.stop(ErrorCode::kPrimarySteppedDown);
    CHECK(interrupted == 2 * std::size(waits));
    CHECK_FALSE(tasks.spawn(loop, [] {}));
  }
  // The same fibers and workers serve the next tasks.
  run_on(loop, [] { CHECK_NOTHROW(run_blocking([] { check_interrupt(); })); });
}

TEST_CASE("an interruption lasts until it is cleared") {
  Loop loop("test");
  run_on(loop, [] {
    interrupt(current_task(), ErrorCode::kInterrupted);
    clear_interrupt(ErrorCode::kCursorKilled);
    CHECK(error_of([] { sleep_for(1h); }) == ErrorCode::kInterrupted);
    CHECK(error_of(check_interrupt) == ErrorCode::kInterrupted);
    clear_interrupt(ErrorCode::kInterrupted);
    CHECK_FALSE(is_interrupted());
  });
}

TEST_CASE("the earliest time limit holds, and is passed on") {
  Loop loop("test");
  run_on(loop, [] {
    {
      const Deadline deadline = Clock::now() + 5ms;
      const TimeLimit outer(deadline);
      const TimeLimit inner(deadline + 1h, ErrorCode::kLockTimeout);
      run_blocking([&] { CHECK(TimeLimit::current() == deadline); });
      CHECK(error_of([] { run_concurrently(2, [](std::size_t) { sleep_for(1h); }); }) ==
            ErrorCode::kMaxTimeMSExpired);
      CHECK(error_of([] {
              while (true) cooperate();
            }) == ErrorCode::kMaxTimeMSExpired);
    }
    CHECK_FALSE(is_interrupted());
  });
}

TEST_CASE("blocking work leaves the loop free, and its failure comes back") {
  Loop loop("test");
  run_on(loop, [] {
    Event loop_ran;
    std::atomic<int> done = 0;
    run_concurrently(200, [&](std::size_t index) {
      if (index == 199) loop_ran.set();
      run_blocking([&] {
        loop_ran.wait();
        if (Loop::current() == nullptr) ++done;
      });
    });
    CHECK(done == 200);
    CHECK(error_of([] { run_blocking([] { fail(ErrorCode::kBadValue, "no"); }); }) ==
          ErrorCode::kBadValue);
  });
}

TEST_CASE("concurrent work is awaited even after a failure") {
  Loop loop("test");
  run_on(loop, [] {
    // More than the loop keeps stacks for.
    constexpr std::size_t kFibers = 1100;
    std::size_t finished = 0;
    const auto work = [&](std::size_t index) {
      if (index == 0) fail(ErrorCode::kBadValue, "first");
      yield();
      ++finished;
      if (index == 1) fail(ErrorCode::kOverflow, "second");
    };
    CHECK(error_of([&] { run_concurrently(kFibers, work); }) == ErrorCode::kBadValue);
    CHECK(finished == kFibers - 1);
  });
}

TEST_CASE("fibers that suspend in catch blocks keep their own exceptions") {
  Loop loop("test");
  run_on(loop, [] {
    run_concurrently(3, [](std::size_t index) {
      const auto mine = static_cast<ErrorCode>(index + 1);
      CHECK(error_of([mine] {
              try {
                fail(mine, "mine");
              } catch (const Error&) {
                yield();
                throw;
              }
            }) == mine);
    });
  });
}

TEST_CASE("busy fibers do not starve timers") {
  Loop loop("test");
  Event ping;
  Event pong;
  TaskGroup tasks;
  tasks.spawn(loop, [] {
    while (true) cooperate();
  });
  tasks.spawn(loop, [&] {
    while (ping.take()) pong.set();
  });
  tasks.spawn(loop, [&] {
    for (ping.set(); pong.take();) ping.set();
  });
  CHECK_NOTHROW(run_on(loop, [] { sleep_for(2ms); }));
}

TEST_CASE("the end of a turn follows all that was ready") {
  Loop loop("test");
  run_on(loop, [&] {
    int ran = 0;
    int ran_by_the_end = 0;
    Event ended;
    loop.at_end_of_turn([&] {
      ran_by_the_end = ran;
      ended.set();
    });
    run_concurrently(5, [&](std::size_t) { ++ran; });
    ended.wait();
    CHECK(ran_by_the_end == 5);
  });
}

TEST_CASE("stalled workers leave room for the work that they wait for") {
  constexpr std::size_t kStalled = 300;
  Loop loop("test");
  run_on(loop, [&] {
    Event released;
    run_concurrently(kStalled + 1, [&](std::size_t index) {
      run_blocking([&] {
        if (index == kStalled) return released.set();
        const Stall stall;
        released.wait();
      });
    });
    CHECK(released.is_set());
  });
}

TEST_CASE("the cluster clock only rises, and refuses the far future") {
  ClusterClock clock;
  const ClusterTime first = clock.tick();
  CHECK(clock.tick() > first);
  CHECK(ClusterClock::to_date(first) <= Date::now());
  clock.observe({first.seconds + 60, 0x7FFF'FFFF});
  clock.advance(first);
  CHECK(clock.tick() == ClusterTime{first.seconds + 61, 0});
  CHECK(error_of([&] { clock.observe({first.seconds + 7200, 0}); }) ==
        ErrorCode::kClusterTimeFailsRateLimiter);
  clock.observe_gossip({first.seconds + 7200, 0});
  CHECK(clock.latest() == ClusterTime{first.seconds + 61, 0});
  clock.observe_gossip({first.seconds + 120, 0});
  CHECK(clock.latest() == ClusterTime{first.seconds + 120, 0});
}

}  // namespace
}  // namespace ostraca::test
