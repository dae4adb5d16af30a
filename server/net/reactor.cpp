#include "server/net/reactor.h"

#include <algorithm>
#include <boost/asio/basic_stream_socket.hpp>
#include <boost/asio/basic_waitable_timer.hpp>
#include <boost/asio/executor_work_guard.hpp>
#include <boost/asio/generic/stream_protocol.hpp>
#include <boost/asio/io_context.hpp>
#include <boost/asio/post.hpp>
#include <thread>
#include <utility>

#include "proto/error.h"

namespace ostraca::net {
namespace {

namespace asio = boost::asio;
using boost::system::error_code;
// The default executor erases its type, which costs time on every operation.
using Executor = asio::io_context::executor_type;
using Timer = asio::basic_waitable_timer<Clock, asio::wait_traits<Clock>, Executor>;
using Stream = asio::basic_stream_socket<asio::generic::stream_protocol, Executor>;

// Tells Asio that one thread runs it, so that a handler's own posts take no lock.
constexpr int kThreads = 1;
// Waking a sleeping core takes longer than a small request does. So while events come closer
// together than this, a loop polls for the next one, giving way to any thread that has work.
constexpr Duration kPollTime = std::chrono::microseconds(300);
// A thread that never sleeps keeps a core that it is given for a whole time slice, whereas a loop
// that slept would get the core back when woken. So a long wait for the core ends polling for this
// many times as long.
constexpr int kRestFactor = 50;
constexpr Duration kMaxRest = std::chrono::seconds(1);

class Poller {
 public:
  // Runs one handler, or none if the context stops.
  void run_one(asio::io_context& context) {
    const Deadline idle_since = Clock::now();
    if (!is_brisk_ || idle_since < rest_until_ || !poll(context, idle_since)) context.run_one();
    is_brisk_ = Clock::now() - idle_since < kPollTime;
  }

 private:
  bool poll(asio::io_context& context, Deadline idle_since) {
    for (Deadline now = idle_since; now - idle_since < kPollTime;) {
      if (context.poll_one() != 0) return true;
      std::this_thread::yield();
      const Deadline before = std::exchange(now, Clock::now());
      const Duration away = now - before;
      if (away > kPollTime) rest_until_ = now + std::min(kRestFactor * away, kMaxRest);
    }
    return false;
  }

  bool is_brisk_ = false;
  Deadline rest_until_;
};

}  // namespace

struct Reactor::Impl {
  Handler on_timer;
  Handler after_event;
  asio::io_context context{kThreads};
  Timer timer{context.get_executor()};
};

Reactor::Reactor(Handler on_timer, Handler after_event)
    : impl_(new Impl{std::move(on_timer), std::move(after_event)}) {}

Reactor::~Reactor() = default;

void Reactor::run() {
  const auto keep_running = asio::make_work_guard(impl_->context);
  for (Poller poller; !impl_->context.stopped();) poller.run_one(impl_->context);
}

void Reactor::stop() { impl_->context.stop(); }

void Reactor::post(Handler handler) {
  asio::post(impl_->context.get_executor(), [impl = impl_.get(), handler = std::move(handler)] {
    handler();
    impl->after_event();
  });
}

void Reactor::set_timer(Deadline deadline) {
  impl_->timer.expires_at(deadline);
  impl_->timer.async_wait([impl = impl_.get()](error_code replaced) {
    if (replaced) return;
    impl->on_timer();
    impl->after_event();
  });
}

struct Watch::Impl {
  auto completion(Handler handler) {
    return [owner = reactor->impl_.get(), handler = std::move(handler)](error_code error,
                                                                        std::size_t bytes = 0) {
      handler(error == asio::error::eof ? 0 : error.value(), bytes);
      owner->after_event();
    };
  }

  std::shared_ptr<Reactor> reactor;  // A socket may be destroyed after its loop.
  Stream stream{reactor->impl_->context.get_executor()};
};

Watch::Watch(std::shared_ptr<Reactor> reactor, int descriptor)
    : impl_(new Impl{std::move(reactor)}) {
  error_code error;
  impl_->stream.assign({AF_UNSPEC, 0}, descriptor, error);
  if (error) fail(ErrorCode::kHostUnreachable, "cannot watch a socket: {}", error.message());
}

Watch::~Watch() {
  error_code already_released;
  impl_->stream.release(already_released);
}

const Reactor& Watch::reactor() const { return *impl_->reactor; }

void Watch::read(std::span<char> into, Handler handler) {
  impl_->stream.async_read_some(asio::mutable_buffer(into.data(), into.size()),
                                impl_->completion(std::move(handler)));
}

void Watch::wait_readable(Handler handler) {
  impl_->stream.async_wait(Stream::wait_read, impl_->completion(std::move(handler)));
}

void Watch::wait_writable(Handler handler) {
  impl_->stream.async_wait(Stream::wait_write, impl_->completion(std::move(handler)));
}

void Watch::cancel() { impl_->stream.cancel(); }

}  // namespace ostraca::net
