#include "server/net/open_socket.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <unistd.h>

#include <system_error>

namespace ostraca::net {
namespace {

constexpr int kKeepAliveIdleSeconds = 120;
constexpr int kKeepAliveIntervalSeconds = 10;

}  // namespace

std::string explain_errno(int error) { return std::generic_category().message(error); }

OpenSocket::~OpenSocket() {
  detach();
  if (number_ >= 0) ::close(number_);
}

void OpenSocket::set_option(int level, int name, int value) const {
  ::setsockopt(number_, level, name, &value, sizeof value);
}

void OpenSocket::set_connection_options() const {
  set_option(IPPROTO_TCP, TCP_NODELAY, 1);
  set_option(SOL_SOCKET, SO_KEEPALIVE, 1);
  set_option(IPPROTO_TCP, TCP_KEEPIDLE, kKeepAliveIdleSeconds);
  set_option(IPPROTO_TCP, TCP_KEEPINTVL, kKeepAliveIntervalSeconds);
}

void OpenSocket::await_readable(Deadline deadline) {
  await([](Watch& watch, Watch::Handler done) { watch.wait_readable(std::move(done)); }, deadline);
}

void OpenSocket::await_writable(Deadline deadline) {
  await([](Watch& watch, Watch::Handler done) { watch.wait_writable(std::move(done)); }, deadline);
}

int OpenSocket::connect(Endpoint& endpoint, Deadline deadline) {
  set_connection_options();
  if (::connect(number_, endpoint.get(), endpoint.size) == 0) return 0;
  if (errno != EINPROGRESS) return errno;
  await_writable(deadline);
  int error = 0;
  socklen_t size = sizeof error;
  return ::getsockopt(number_, SOL_SOCKET, SO_ERROR, &error, &size) == 0 ? error : errno;
}

}  // namespace ostraca::net
