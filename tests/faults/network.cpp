#include "tests/faults/network.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/epoll.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <deque>
#include <map>
#include <mutex>
#include <set>
#include <thread>

#include "proto/error.h"
#include "tests/faults/preload/control.h"
#include "tests/faults/run.h"
#include "tests/support/machine.h"

namespace ostraca::test {
namespace {

using Clock = std::chrono::steady_clock;

constexpr int kRetryMillis =
    3;  // For bytes that are delayed, or that the receiver has no room for.
constexpr int kIdleMillis = 50;
constexpr int kSocketFlags = SOCK_NONBLOCK | SOCK_CLOEXEC;

struct Link {
  bool cut = false;
  int most_delay_millis = 0;
};

struct Chunk {
  Clock::time_point due;
  std::string bytes;  // None: the sender has closed.
};

// One of the two sockets of a relayed connection.
struct End {
  int node = 0;
  int other = 0;               // The other's descriptor.
  std::deque<Chunk> received;  // From this end, for the other.
};

sockaddr_in loopback(int port) {
  return {.sin_family = AF_INET,
          .sin_port = htons(static_cast<std::uint16_t>(port)),
          .sin_addr = {htonl(INADDR_LOOPBACK)}};
}

}  // namespace

class Network::Impl {
 public:
  Impl() {
    const int on = 1;
    setsockopt(listener_, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on);
    const sockaddr_in address = loopback(port.first());
    if (bind(listener_, reinterpret_cast<const sockaddr*>(&address), sizeof address) != 0 ||
        listen(listener_, SOMAXCONN) != 0) {
      fail(ErrorCode::kSocketException, "the relay cannot listen on port {}", port.first());
    }
    watch(listener_);
    thread_ = std::jthread([this](const std::stop_token& stop) { relay_until(stop); });
  }

  ~Impl() {
    thread_ = {};
    while (!ends_.empty()) hang_up(ends_.begin()->first);
    close(listener_);
    close(events_);
  }

  void reset_connections(int node) {
    std::vector<int> sockets;
    for (const auto& [socket, end] : ends_) {
      if (end.node == node) sockets.push_back(socket);
    }
    for (const int socket : sockets) hang_up(socket);
  }

  const Ports port;
  std::mutex mutex;  // Guards all that follows.
  std::map<int, int> node_at_port;
  std::map<std::pair<int, int>, Link> links;

 private:
  void watch(int socket) const {
    const int on = 1;
    setsockopt(socket, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
    epoll_event event{.events = EPOLLIN, .data = {.fd = socket}};
    epoll_ctl(events_, EPOLL_CTL_ADD, socket, &event);
  }

  // A server that is being started shares the descriptor for a moment, so closing is not enough.
  void unwatch(int socket) const { epoll_ctl(events_, EPOLL_CTL_DEL, socket, nullptr); }

  void relay_until(const std::stop_token& stop) {
    std::array<epoll_event, 64> ready{};
    for (int timeout = kIdleMillis; !stop.stop_requested();) {
      const int count = epoll_wait(events_, ready.data(), ready.size(), timeout);
      const std::lock_guard lock(mutex);
      for (int i = 0; i < count; ++i) {
        ready[i].data.fd == listener_ ? accept_call() : receive(ready[i].data.fd);
      }
      for (const int socket : std::vector(backlog_.begin(), backlog_.end())) deliver(socket);
      timeout = backlog_.empty() ? kIdleMillis : kRetryMillis;
    }
  }

  void accept_call() {
    sockaddr_in from{};
    socklen_t size = sizeof from;
    const int caller = accept4(listener_, reinterpret_cast<sockaddr*>(&from), &size, kSocketFlags);
    if (caller < 0) return;
    const Call call = Call::from_address(ntohl(from.sin_addr.s_addr));
    if (!node_at_port.contains(call.port)) return void(close(caller));

    const int callee = socket(AF_INET, SOCK_STREAM | kSocketFlags, 0);
    const sockaddr_in to = loopback(call.port);
    // A refusal shows when the socket is read.
    std::ignore = connect(callee, reinterpret_cast<const sockaddr*>(&to), sizeof to);
    ends_[caller] = {.node = call.node, .other = callee};
    ends_[callee] = {.node = node_at_port[call.port], .other = caller};
    watch(caller);
    watch(callee);
  }

  const Link& link_from(const End& end) { return links[{end.node, ends_.at(end.other).node}]; }

  void receive(int socket) {
    const auto found = ends_.find(socket);
    if (found == ends_.end()) return;
    End& end = found->second;
    const ssize_t count = recv(socket, buffer_.data(), buffer_.size(), 0);
    if (count < 0 && errno == EAGAIN) return;
    if (count <= 0) unwatch(socket);
    const std::chrono::milliseconds delay(below(random_, link_from(end).most_delay_millis + 1));
    end.received.push_back(
        {Clock::now() + delay, std::string(buffer_.data(), std::max<ssize_t>(count, 0))});
    backlog_.insert(socket);
  }

  void deliver(int socket) {
    if (!backlog_.contains(socket)) return;
    End& end = ends_.at(socket);
    if (link_from(end).cut) return;
    for (; !end.received.empty(); end.received.pop_front()) {
      auto& [due, bytes] = end.received.front();
      if (due > Clock::now()) return;
      if (bytes.empty()) return hang_up(socket);
      const ssize_t sent = send(end.other, bytes.data(), bytes.size(), MSG_NOSIGNAL);
      if (sent < 0 && errno != EAGAIN) continue;  // The receiver is gone.
      bytes.erase(0, std::max<ssize_t>(sent, 0));
      if (!bytes.empty()) return;
    }
    backlog_.erase(socket);
  }

  void hang_up(int socket) {
    if (!ends_.contains(socket)) return;
    for (const int each : {socket, ends_.at(socket).other}) {
      unwatch(each);
      close(each);
      ends_.erase(each);
      backlog_.erase(each);
    }
  }

  const int listener_ = socket(AF_INET, SOCK_STREAM | kSocketFlags, 0);
  const int events_ = epoll_create1(EPOLL_CLOEXEC);
  std::map<int, End> ends_;
  std::set<int> backlog_;  // The ends with something received.
  std::array<char, 1 << 16> buffer_{};
  Random random_;
  std::jthread thread_;
};

Network::Network() : impl_(std::make_unique<Impl>()) {}

Network::~Network() = default;

int Network::port() const { return impl_->port.first(); }

void Network::add_node(int node, int port) {
  const std::lock_guard lock(impl_->mutex);
  impl_->node_at_port[port] = node;
}

void Network::cut(int from, int to) {
  const std::lock_guard lock(impl_->mutex);
  impl_->links[{from, to}].cut = true;
}

void Network::delay(int from, int to, std::chrono::milliseconds most) {
  const std::lock_guard lock(impl_->mutex);
  impl_->links[{from, to}].most_delay_millis = static_cast<int>(most.count());
}

void Network::heal() {
  const std::lock_guard lock(impl_->mutex);
  impl_->links.clear();
}

void Network::reset_connections(int node) {
  const std::lock_guard lock(impl_->mutex);
  impl_->reset_connections(node);
}

}  // namespace ostraca::test
