#include "server/net/socket.h"

#include <algorithm>
#include <array>
#include <cerrno>
#include <optional>
#include <utility>

#include "proto/error.h"
#include "server/net/open_socket.h"
#include "server/net/tls.h"

namespace ostraca::net {
namespace {

constexpr Duration kHandshakeLimit = std::chrono::seconds(10);
constexpr Duration kOpeningPause = std::chrono::milliseconds(5);

// A ClientHello has a record's type and major version, and later its own major version. A wire
// message has its size at the first two places, and at the third a zero.
constexpr std::pair<std::size_t, char> kTlsOpening[] = {{0, 0x16}, {1, 3}, {9, 3}};
constexpr std::size_t kOpeningBytes = 10;

bool could_open_tls(std::string_view bytes) {
  return std::ranges::all_of(kTlsOpening, [bytes](const auto& mark) {
    return mark.first >= bytes.size() || bytes[mark.first] == mark.second;
  });
}

std::string name_of_end(int number, int (*get_name)(int, sockaddr*, socklen_t*)) {
  Endpoint end;
  if (get_name(number, end.get(), &end.size) != 0) return "(closed)";
  return end.family() == AF_UNIX ? std::string(kUnixSocketName) : end.to_address().to_string();
}

}  // namespace

Socket::Impl& Socket::Impl::usable(const std::unique_ptr<Impl>& impl) {
  if (!impl || impl->shut) fail(ErrorCode::kHostUnreachable, "the connection was closed");
  return *impl;
}

std::size_t Socket::Impl::receive(std::span<char> into, Deadline deadline) {
  const Outcome outcome = await(
      [into](Watch& watch, Watch::Handler done) { watch.read(into, std::move(done)); }, deadline);
  // Our own shut_down() looks like the peer's close.
  if (shut) fail(ErrorCode::kHostUnreachable, "the connection was closed");
  if (outcome.error != 0) {
    fail(ErrorCode::kHostUnreachable, "cannot read from a connection: {}",
         explain_errno(outcome.error));
  }
  return outcome.bytes;
}

std::size_t Socket::Impl::send(std::string_view bytes) const {
  const ssize_t sent = ::send(number(), bytes.data(), bytes.size(), MSG_NOSIGNAL);
  if (sent >= 0) return static_cast<std::size_t>(sent);
  if (errno == EAGAIN || errno == EINTR) return 0;
  fail(ErrorCode::kHostUnreachable, "cannot write to a connection: {}", explain_errno(errno));
}

void Socket::Impl::start_calling(const std::string& host, Deadline deadline) {
  if (tls_mode() < TlsMode::kPrefer) return;
  tls = std::make_unique<TlsSession>([this](std::string_view bytes) { return send(bytes); }, host);
  shake_hands(deadline);
}

void Socket::Impl::start_answering(Deadline deadline) {
  const bool wants_tls = opens_with_tls(deadline);
  const TlsMode mode = tls_mode();
  if (mode == (wants_tls ? TlsMode::kDisabled : TlsMode::kRequire)) {
    fail(ErrorCode::kProtocolError, "the caller {} TLS, and --tlsMode is {}",
         wants_tls ? "uses" : "does not use", name_of(mode));
  }
  if (wants_tls) {
    tls = std::make_unique<TlsSession>([this](std::string_view bytes) { return send(bytes); });
    shake_hands(deadline);
  }
  is_undecided = false;
}

// A peer that closes without a word counts as whichever kind the mode takes.
bool Socket::Impl::opens_with_tls(Deadline deadline) {
  std::array<char, kOpeningBytes> opening{};
  while (true) {
    const ssize_t count = ::recv(number(), opening.data(), opening.size(), MSG_PEEK);
    if (count < 0 && (errno == EAGAIN || errno == EINTR)) {
      await_readable(deadline);
      continue;
    }
    if (count <= 0) return tls_mode() == TlsMode::kRequire;
    if (!could_open_tls({opening.data(), static_cast<std::size_t>(count)})) return false;
    if (count == std::ssize(opening)) return true;
    // The bytes that were only looked at keep the socket readable, so there is no event to await.
    deadline = std::min(deadline, Clock::now() + kHandshakeLimit);
    if (Clock::now() >= deadline) fail(ErrorCode::kNetworkTimeout, "a socket timed out");
    sleep_for(kOpeningPause);
  }
}

void Socket::Impl::shake_hands(Deadline deadline) {
  deadline = std::min(deadline, Clock::now() + kHandshakeLimit);
  while (true) {
    const bool is_done = tls->shake_hands();
    while (!tls->flush()) await_writable(deadline);
    if (is_done) return;
    if (!receive_records(0, deadline)) {
      fail(ErrorCode::kHostUnreachable, "the peer closed the connection during the TLS handshake");
    }
  }
}

bool Socket::Impl::receive_records(std::size_t wanted, Deadline deadline) {
  const std::size_t count = receive(tls->input_room(wanted), deadline);
  tls->add_input(count);
  return count > 0;
}

Socket::Socket() = default;
Socket::Socket(Socket&&) noexcept = default;
Socket& Socket::operator=(Socket&&) noexcept = default;
Socket::~Socket() = default;

Socket Socket::connect(const Address& address, Deadline deadline) {
  int first_error = 0;
  for (Endpoint& endpoint : resolve(address, ErrorCode::kHostUnreachable)) {
    const int number = ::socket(endpoint.family(), SOCK_STREAM | kSocketFlags, 0);
    int error = errno;
    if (number >= 0) {
      Socket socket;
      socket.impl_ = std::make_unique<Impl>(number);
      error = socket.impl_->connect(endpoint, deadline);
      if (error == 0) {
        socket.impl_->start_calling(address.host, deadline);
        return socket;
      }
    }
    if (first_error == 0) first_error = error;
  }
  fail(ErrorCode::kHostUnreachable, "cannot connect to {}: {}", address.to_string(),
       explain_errno(first_error));
}

std::size_t Socket::read_some(std::span<char> into, Deadline deadline) {
  Impl& impl = Impl::usable(impl_);
  if (impl.is_undecided) impl.start_answering(deadline);
  if (!impl.tls) return impl.receive(into, deadline);
  while (true) {
    if (const std::optional<std::size_t> count = impl.tls->read(into)) return *count;
    if (!impl.receive_records(into.size(), deadline)) return 0;
  }
}

void Socket::write(std::string_view bytes, Deadline deadline) {
  bytes.remove_prefix(try_write(bytes));
  while (!bytes.empty()) {
    impl_->await_writable(deadline);
    bytes.remove_prefix(try_write(bytes));
  }
}

std::size_t Socket::try_write(std::string_view bytes) {
  Impl& impl = Impl::usable(impl_);
  if (impl.is_undecided && tls_mode() != TlsMode::kDisabled) {
    fail(ErrorCode::kHostUnreachable, "cannot write to a connection before its TLS handshake");
  }
  return impl.tls ? impl.tls->try_write(bytes) : impl.send(bytes);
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
  return impl_ ? name_of_end(impl_->number(), ::getpeername) : "(closed)";
}

std::string Socket::local_name() const {
  return impl_ ? name_of_end(impl_->number(), ::getsockname) : "(closed)";
}

bool Socket::is_encrypted() const { return impl_ && impl_->tls; }

std::string Socket::peer_subject() const {
  return is_encrypted() && !impl_->is_undecided ? impl_->tls->peer_subject() : std::string();
}

}  // namespace ostraca::net
