#include <netinet/in.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include <utility>

#include "server/log.h"
#include "server/net/open_socket.h"

namespace ostraca::net {
namespace {

constexpr int kBacklog = 65535;  // The kernel lowers it to net.core.somaxconn.
constexpr Duration kAcceptPause = std::chrono::milliseconds(100);

bool is_shortage(int error) {
  return error == EMFILE || error == ENFILE || error == ENOBUFS || error == ENOMEM;
}

void require(bool succeeded, std::string_view place) {
  if (succeeded) return;
  const std::string reason = explain_errno(errno);
  fail(ErrorCode::kSocketException, "cannot listen on {}: {}", place, reason);
}

int open_socket(const Endpoint& endpoint, std::string_view place) {
  const int number = ::socket(endpoint.family(), SOCK_STREAM | kSocketFlags, 0);
  require(number >= 0, place);
  return number;
}

Endpoint endpoint_of(const std::string& path) {
  sockaddr_un address{.sun_family = AF_UNIX};
  if (path.size() >= sizeof address.sun_path) {
    fail(ErrorCode::kSocketException, "cannot listen on {}: the path has more than {} bytes", path,
         sizeof address.sun_path - 1);
  }
  path.copy(address.sun_path, path.size());
  Endpoint endpoint{.size = sizeof address};
  std::memcpy(&endpoint.storage, &address, sizeof address);
  return endpoint;
}

// A killed process leaves its socket's file. Any other file, and a live socket's, is kept.
void remove_if_abandoned(const std::string& path, Endpoint& endpoint) {
  struct stat file{};
  if (::lstat(path.c_str(), &file) != 0 || !S_ISSOCK(file.st_mode)) return;
  const OpenSocket probe(open_socket(endpoint, path));
  if (::connect(probe.number(), endpoint.get(), endpoint.size) != 0 && errno == ECONNREFUSED) {
    require(::unlink(path.c_str()) == 0, path);
  }
}

}  // namespace

struct Listener::Impl : OpenSocket {
  using OpenSocket::OpenSocket;
  ~Impl() {
    if (!path.empty()) ::unlink(path.c_str());
  }

  std::uint16_t port = 0;
  std::string path;
};

Listener::Listener(const Address& address) {
  const std::string place = address.to_string();
  Endpoint endpoint = resolve(address, ErrorCode::kSocketException).front();
  const int number = open_socket(endpoint, place);
  impl_ = std::make_unique<Impl>(number);
  impl_->set_option(SOL_SOCKET, SO_REUSEADDR, 1);
  // Or "::" would take the port from "0.0.0.0".
  if (endpoint.family() == AF_INET6) impl_->set_option(IPPROTO_IPV6, IPV6_V6ONLY, 1);
  impl_->set_connection_options();
  require(::bind(number, endpoint.get(), endpoint.size) == 0, place);
  require(::listen(number, kBacklog) == 0, place);
  require(::getsockname(number, endpoint.get(), &endpoint.size) == 0, place);
  impl_->port = endpoint.to_address().port;
}

Listener::Listener(const std::string& path, unsigned permissions) {
  Endpoint endpoint = endpoint_of(path);
  remove_if_abandoned(path, endpoint);
  const int number = open_socket(endpoint, path);
  impl_ = std::make_unique<Impl>(number);
  require(::bind(number, endpoint.get(), endpoint.size) == 0, path);
  impl_->path = path;
  // Nobody can connect before listen(), whatever the file's mode was until then.
  require(::chmod(path.c_str(), permissions) == 0, path);
  require(::listen(number, kBacklog) == 0, path);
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
      socket.impl_->is_undecided = true;
      return socket;
    }
    const int error = errno;
    if (is_shortage(error)) {
      // The client stays in the backlog, so the listener stays readable and waiting would spin.
      if (!std::exchange(warned, true)) {
        log::warning("cannot accept a client: {}", explain_errno(error));
      }
      sleep_for(kAcceptPause);
    } else {
      // Any other error belongs to one connection that died in the backlog.
      impl_->await_readable(kNever);
    }
  }
}

}  // namespace ostraca::net
