#pragma once

#include <cstddef>
#include <functional>

namespace ostraca::net {

// A function on a guarded stack of its own, with its own exception state. It stays on one thread.
class Coroutine {
 public:
  // `main` starts at the first resume() and must not throw. Throws std::bad_alloc.
  explicit Coroutine(std::function<void()> main);
  ~Coroutine();  // Only once `main` has returned.
  Coroutine(const Coroutine&) = delete;
  Coroutine& operator=(const Coroutine&) = delete;

  void resume();   // From outside; returns when it suspends or ends.
  void suspend();  // From inside.

 private:
  // What the processor and the sanitizers need in order to continue on a stack.
  struct Side {
    void* registers = nullptr;
    const void* stack_bottom = nullptr;
    std::size_t stack_bytes = 0;
    void* asan_fake_stack = nullptr;
    void* tsan_fiber = nullptr;
  };
  // The layout of __cxa_eh_globals in the Itanium C++ ABI.
  struct Exceptions {
    void* caught = nullptr;
    unsigned int uncaught = 0;
  };

  template <class Transfer>
  static void enter(Transfer transfer) noexcept;
  void jump(Side& from, Side& to, bool for_good);
  static void arrive(Side& here, Side& left, void* registers_left);
  void swap_exceptions();

  std::function<void()> main_;
  Side inside_;
  Side outside_;
  Exceptions exceptions_;  // Of the side that is not running.
};

}  // namespace ostraca::net
