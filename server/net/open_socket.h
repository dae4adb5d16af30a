#pragma once

#include <sys/socket.h>

#include <atomic>
#include <cerrno>
#include <memory>
#include <optional>
#include <string>

#include "proto/error.h"
#include "server/net/endpoint.h"
#include "server/net/reactor.h"
#include "server/net/runtime.h"
#include "server/net/tls_session.h"

// What Socket and Listener share.
namespace ostraca::net {

inline constexpr int kSocketFlags = SOCK_NONBLOCK | SOCK_CLOEXEC;

std::string explain_errno(int error);

// A descriptor, and its place on a loop once it has had to wait.
class OpenSocket {
 public:
  struct Outcome {
    int error = 0;
    std::size_t bytes = 0;
  };

  explicit OpenSocket(int number) : number_(number) {}
  OpenSocket(const OpenSocket&) = delete;
  OpenSocket& operator=(const OpenSocket&) = delete;
  ~OpenSocket();

  int number() const { return number_; }
  void set_option(int level, int name, int value) const;
  void set_connection_options() const;  // Accepted sockets inherit these from their listener.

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

  void await_readable(Deadline deadline);
  void await_writable(Deadline deadline);
  int connect(Endpoint& endpoint, Deadline deadline);  // Returns an errno.

 private:
  int number_;
  std::optional<Watch> watch_;
};

struct Socket::Impl : OpenSocket {
  using OpenSocket::OpenSocket;

  // Also covers a socket that was never connected, or was moved from.
  static Impl& usable(const std::unique_ptr<Impl>& impl);

  // Bytes as they are on the wire.
  std::size_t receive(std::span<char> into, Deadline deadline);
  std::size_t send(std::string_view bytes) const;

  void start_calling(const std::string& host, Deadline deadline);
  void start_answering(Deadline deadline);
  bool opens_with_tls(Deadline deadline);
  void shake_hands(Deadline deadline);
  bool receive_records(std::size_t wanted, Deadline deadline);  // False once the peer has closed.

  std::atomic<bool> shut = false;
  bool is_undecided = false;  // Accepted, and not yet read.
  std::unique_ptr<TlsSession> tls;
};

}  // namespace ostraca::net
