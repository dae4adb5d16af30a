#include "server/net/socket.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <unistd.h>

#include <cerrno>
#include <optional>
#include <system_error>

#include "proto/error.h"
#include "server/log.h"
#include "server/net/endpoint.h"
#include "server/net/reactor.h"
#include "server/net/runtime.h"

namespace ostraca::net {
namespace {

constexpr int kSocketFlags = SOCK_NONBLOCK | SOCK_CLOEXEC;
constexpr int kBacklog = 65535;  // The kernel lowers it to net.core.somaxconn.
constexpr int kKeepAliveIdleSeconds = 120;
constexpr int kKeepAliveIntervalSeconds = 10;
constexpr Duration kAcceptPause = std::chrono::milliseconds(100);

std::string explain(int error) { return std::generic_category().message(error); }

struct Outcome {
  int error = 0;
  std::size_t bytes = 0;
};

// An open socket, and its place on a loop once it has had to wait.
class Descriptor {
 public:
  explicit Descriptor(int number) : number_(number) {}
  Descriptor(const Descriptor&) = delete;
  Descriptor& operator=(const Descriptor&) = delete;
  ~Descriptor() {
    detach();
    if (number_ >= 0) ::close(number_);
  }

  int number() const { return number_; }

  void set_option(int level, int name, int value) const {
    ::setsockopt(number_, level, name, &value, sizeof value);
  }

  // Accepted sockets inherit these from their listener.
  void set_connection_options() const {
    set_option(IPPROTO_TCP, TCP_NODELAY, 1);
    set_option(SOL_SOCKET, SO_KEEPALIVE, 1);
    set_option(IPPROTO_TCP, TCP_KEEPIDLE, kKeepAliveIdleSeconds);
    set_option(IPPROTO_TCP, TCP_KEEPINTVL, kKeepAliveIntervalSeconds);
  }

  Watch& watch() {
    if (!watch_) watch_.emplace(current_reactor(), number_);
    INVARIANT(&watch_->reactor() == current_reactor().get());
    return *watch_;
  }

  void detach() { watch_.reset(); }

  // Starts an operation and suspends until it is over. Throws for an interruption or the deadline.
  template <class Start>
  Outcome await(Start start, Deadline deadline) {
    while (true) {
      check_interrupt();
      std::optional<Outcome> outcome;
      Task& task = current_task();
      start(watch(), [&outcome, &task](int error, std::size_t bytes) {
        outcome = {error, bytes};
        task.unpark();
      });
      if (!task.park_until([&outcome] { return outcome.has_value(); }, deadline)) {
        // The operation uses this stack until its handler has run, and may yet have read bytes.
        if (watch_) watch_->cancel();
        while (!outcome) task.park(kNever);
      }
      if (outcome->error != ECANCELED) return *outcome;
      // Unless it has a reason of its own, it was cancelled along with the other direction.
      check_interrupt();
      if (Clock::now() >= deadline) fail(ErrorCode::kNetworkTimeout, "a socket timed out");
    }
  }

  void await_readable(Deadline deadline) {
    await([](Watch& watch, Watch::Handler done) { watch.wait_readable(std::move(done)); },
          deadline);
  }

  void await_writable(Deadline deadline) {
    await([](Watch& watch, Watch::Handler done) { watch.wait_writable(std::move(done)); },
          deadline);
  }

  // Returns an errno.
  int connect(Endpoint& endpoint, Deadline deadline) {
    set_connection_options();
    if (::connect(number_, endpoint.get(), endpoint.size) == 0) return 0;
    if (errno != EINPROGRESS) return errno;
    await_writable(deadline);
    int error = 0;
    socklen_t size = sizeof error;
    return ::getsockopt(number_, SOL_SOCKET, SO_ERROR, &error, &size) == 0 ? error : errno;
  }

 private:
  int number_;
  std::optional<Watch> watch_;
};

int open_socket(const Endpoint& endpoint) {
  return ::socket(endpoint.family(), SOCK_STREAM | kSocketFlags, 0);
}

bool is_shortage(int error) {
  return error == EMFILE || error == ENFILE || error == ENOBUFS || error == ENOMEM;
}

}  // namespace

struct Socket::Impl : Descriptor {
  using Descriptor::Descriptor;

  // Also covers a socket that was never connected, or was moved from.
  static Impl& usable(const std::unique_ptr<Impl>& impl) {
    if (!impl || impl->shut) fail(ErrorCode::kHostUnreachable, "the connection was closed");
    return *impl;
  }

  std::atomic<bool> shut = false;
};

Socket::Socket() = default;
Socket::Socket(Socket&&) noexcept = default;
Socket& Socket::operator=(Socket&&) noexcept = default;
Socket::~Socket() = default;

Socket Socket::connect(const Address& address, Deadline deadline) {
  int first_error = 0;
  for (Endpoint& endpoint : resolve(address, ErrorCode::kHostUnreachable)) {
    const int number = open_socket(endpoint);
    int error = errno;
    if (number >= 0) {
      Socket socket;
      socket.impl_ = std::make_unique<Impl>(number);
      error = socket.impl_->connect(endpoint, deadline);
      if (error == 0) return socket;
    }
    if (first_error == 0) first_error = error;
  }
  fail(ErrorCode::kHostUnreachable, "cannot connect to {}: {}", address.to_string(),
       explain(first_error));
}

std::size_t Socket::read_some(std::span<char> into, Deadline deadline) {
  const Outcome outcome = Impl::usable(impl_).await(
      [into](Watch& watch, Watch::Handler done) { watch.read(into, std::move(done)); }, deadline);
  Impl::usable(impl_);  // Our own shut_down() looks like the peer's close.
  if (outcome.error != 0) {
    fail(ErrorCode::kHostUnreachable, "cannot read from a connection: {}", explain(outcome.error));
  }
  return outcome.bytes;
}

void Socket::write(std::string_view bytes, Deadline deadline) {
  bytes.remove_prefix(try_write(bytes));
  while (!bytes.empty()) {
    impl_->await_writable(deadline);
    bytes.remove_prefix(try_write(bytes));
  }
}

std::size_t Socket::try_write(std::string_view bytes) {
  const ssize_t sent =
      ::send(Impl::usable(impl_).number(), bytes.data(), bytes.size(), MSG_NOSIGNAL);
  if (sent >= 0) return static_cast<std::size_t>(sent);
  if (errno == EAGAIN || errno == EINTR) return 0;
  fail(ErrorCode::kHostUnreachable, "cannot write to a connection: {}", explain(errno));
}

void Socket::when_writable(std::function<void()> action) {
  Impl::usable(impl_).watch().wait_writable(
      [action = std::move(action)](int, std::size_t) { action(); });
}

void Socket::shut_down() {
  if (impl_ && !impl_->shut.exchange(true)) ::shutdown(impl_->number(), SHUT_RDWR);
}

void Socket::detach() {
  if (impl_) impl_->detach();
}

std::string Socket::peer_name() const {
  Endpoint peer;
  if (!impl_ || ::getpeername(impl_->number(), peer.get(), &peer.size) != 0) return "(closed)";
  return peer.to_address().to_string();
}

std::string Socket::local_name() const {
  Endpoint own;
  if (!impl_ || ::getsockname(impl_->number(), own.get(), &own.size) != 0) return "(closed)";
  return own.to_address().to_string();
}

struct Listener::Impl : Descriptor {
  using Descriptor::Descriptor;

  std::uint16_t port = 0;
};

Listener::Listener(const Address& address) {
  const auto require = [&address](bool succeeded) {
    if (succeeded) return;
    const std::string reason = explain(errno);
    fail(ErrorCode::kSocketException, "cannot listen on {}: {}", address.to_string(), reason);
  };
  Endpoint endpoint = resolve(address, ErrorCode::kSocketException).front();
  const int number = open_socket(endpoint);
  require(number >= 0);
  impl_ = std::make_unique<Impl>(number);
  impl_->set_option(SOL_SOCKET, SO_REUSEADDR, 1);
  // Or "::" would take the port from "0.0.0.0".
  if (endpoint.family() == AF_INET6) impl_->set_option(IPPROTO_IPV6, IPV6_V6ONLY, 1);
  impl_->set_connection_options();
  require(::bind(number, endpoint.get(), endpoint.size) == 0);
  require(::listen(number, kBacklog) == 0);
  require(::getsockname(number, endpoint.get(), &endpoint.size) == 0);
  impl_->port = endpoint.to_address().port;
}

Listener::~Listener() = default;

std::uint16_t Listener::port() const { return impl_->port; }

Socket Listener::accept() {
  bool warned = false;
  while (true) {
    cooperate();
    const int number = ::accept4(impl_->number(), nullptr, nullptr, kSocketFlags);
    if (number >= 0) {
      Socket socket;
      socket.impl_ = std::make_unique<Socket::Impl>(number);
      return socket;
    }
    const int error = errno;
    if (is_shortage(error)) {
      // The client stays in the backlog, so the listener stays readable and waiting would spin.
      if (!std::exchange(warned, true)) log::warning("cannot accept a client: {}", explain(error));
      sleep_for(kAcceptPause);
    } else {
      // Any other error belongs to one connection that died in the backlog.
      impl_->await_readable(kNever);
    }
  }
}

}  // namespace ostraca::net
