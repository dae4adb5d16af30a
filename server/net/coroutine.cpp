#include "server/net/coroutine.h"

#include <cxxabi.h>

#include <boost/context/detail/fcontext.hpp>
#include <boost/context/protected_fixedsize_stack.hpp>
#include <cstring>

#if __has_feature(address_sanitizer)
#include <sanitizer/asan_interface.h>
#endif
#if __has_feature(thread_sanitizer)
#include <sanitizer/tsan_interface.h>
#endif

// This uses the switch underneath boost::context::fiber. That class also switches stacks while it
// is made and while it ends, where the sanitizers cannot be told.
namespace ostraca::net {
namespace {

namespace context = boost::context;

// Only the pages that are touched become memory. A sanitizer's frames are several times larger.
constexpr bool kIsSanitized = __has_feature(address_sanitizer) || __has_feature(thread_sanitizer);
constexpr std::size_t kStackBytes = std::size_t{kIsSanitized ? 8 : 1} << 20;

}  // namespace

Coroutine::Coroutine(std::function<void()> main) : main_(std::move(main)) {
  const context::stack_context stack = context::protected_fixedsize_stack(kStackBytes).allocate();
  inside_.stack_bottom = static_cast<char*>(stack.sp) - stack.size;
  inside_.stack_bytes = stack.size;
  inside_.registers =
      context::detail::make_fcontext(stack.sp, stack.size, enter<context::detail::transfer_t>);
#if __has_feature(thread_sanitizer)
  inside_.tsan_fiber = __tsan_create_fiber(0);
#endif
}

Coroutine::~Coroutine() {
#if __has_feature(address_sanitizer)
  // The outermost frames never returned, so their red zones are still marked.
  __asan_unpoison_memory_region(inside_.stack_bottom, inside_.stack_bytes);
#endif
#if __has_feature(thread_sanitizer)
  __tsan_destroy_fiber(inside_.tsan_fiber);
#endif
  context::stack_context stack;
  stack.size = inside_.stack_bytes;
  stack.sp = static_cast<char*>(const_cast<void*>(inside_.stack_bottom)) + stack.size;
  context::protected_fixedsize_stack(kStackBytes).deallocate(stack);
}

void Coroutine::resume() {
  swap_exceptions();
  jump(outside_, inside_, false);
  swap_exceptions();
}

void Coroutine::suspend() { jump(inside_, outside_, false); }

template <class Transfer>
void Coroutine::enter(Transfer transfer) noexcept {
  auto& self = *static_cast<Coroutine*>(transfer.data);
  arrive(self.inside_, self.outside_, transfer.fctx);
  self.main_();
  self.jump(self.inside_, self.outside_, true);
}

// Not instrumented, because the last jump frees the frames that ASan keeps off the stack.
[[clang::no_sanitize("address")]] void Coroutine::jump(Side& from, Side& to,
                                                       [[maybe_unused]] bool for_good) {
#if __has_feature(address_sanitizer)
  __sanitizer_start_switch_fiber(for_good ? nullptr : &from.asan_fake_stack, to.stack_bottom,
                                 to.stack_bytes);
#endif
#if __has_feature(thread_sanitizer)
  from.tsan_fiber = __tsan_get_current_fiber();
  __tsan_switch_to_fiber(to.tsan_fiber, 0);
#endif
  arrive(from, to, context::detail::jump_fcontext(to.registers, this).fctx);
}

void Coroutine::arrive([[maybe_unused]] Side& here, Side& left, void* registers_left) {
#if __has_feature(address_sanitizer)
  __sanitizer_finish_switch_fiber(here.asan_fake_stack, &left.stack_bottom, &left.stack_bytes);
#endif
  left.registers = registers_left;
}

// The C++ runtime keeps the exceptions in flight per thread. Without this, two fibers that suspend
// in catch blocks would rethrow each other's.
void Coroutine::swap_exceptions() {
  void* current = abi::__cxa_get_globals();
  const Exceptions next = exceptions_;
  std::memcpy(&exceptions_, current, sizeof exceptions_);
  std::memcpy(current, &next, sizeof next);
}

}  // namespace ostraca::net
