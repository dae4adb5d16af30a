#pragma once

#include <compare>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>

#include "server/net/task.h"

namespace ostraca::net {

struct Address {
  std::string host;
  std::uint16_t port = 0;

  // "host", "host:port" or "[v6]:port"; the default port is 27017. Throws Error(FailedToParse).
  static Address parse(std::string_view text);
  std::string to_string() const;
  auto operator<=>(const Address&) const = default;
};

// This machine's name.
std::string host_name();

// A TCP connection. It belongs to one loop, where one fiber may read while another writes.
// Failures throw Error(HostUnreachable), and a missed deadline Error(NetworkTimeout).
//
// It is under TLS if configure_tls() says so. An accepted socket learns which it is, and shakes
// hands, in its first read; so its peer must speak first.
class Socket {
 public:
  Socket();
  Socket(Socket&&) noexcept;
  Socket& operator=(Socket&&) noexcept;
  ~Socket();

  static Socket connect(const Address& address, Deadline deadline);

  // Returns 0 once the peer has closed.
  std::size_t read_some(std::span<char> into, Deadline deadline = kNever);
  void write(std::string_view bytes, Deadline deadline = kNever);
  // Writes what fits without suspending, and returns how much that was. The next write must begin
  // with the rest.
  std::size_t try_write(std::string_view bytes);
  // Runs `action` on the loop, outside any fiber, once try_write() is worth another attempt or
  // the socket is gone.
  void when_writable(std::function<void()> action);
  // Makes waiting and later reads and writes fail. Any thread.
  void shut_down();

  // Gives up the loop; the socket then joins the loop of the next fiber that uses it.
  void detach();

  std::string peer_name() const;
  std::string local_name() const;  // This end, in the same form.
  bool is_encrypted() const;
  // In RFC 2253's form. Empty unless the peer has shown a certificate that passed verification.
  std::string peer_subject() const;

 private:
  friend class Listener;
  struct Impl;
  std::unique_ptr<Impl> impl_;
};

// Listens from construction, on any thread; throws Error(SocketException) if it cannot.
// Port 0 picks a free one.
class Listener {
 public:
  explicit Listener(const Address& address);
  // On a Unix domain socket, whose file it makes with these permissions and removes at its end.
  Listener(const std::string& path, unsigned permissions);
  ~Listener();

  std::uint16_t port() const;
  // Always from one loop, which must outlive the listener. The socket comes detached.
  Socket accept();

 private:
  struct Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace ostraca::net
