#pragma once

#include <openssl/types.h>

#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "proto/bytes.h"

namespace ostraca::net {

struct TlsContext;

// One connection's TLS, between plain bytes and records. It never waits, so a socket reads and
// writes with the same system calls as without it, and a batch of messages is one record.
// Threading: one thread may read while another writes.
class TlsSession {
 public:
  // Sends what fits at once, and returns how much that was. It may throw.
  using Send = std::function<std::size_t(std::string_view)>;

  // The side that accepted. A failed handshake throws Error(SSLHandshakeFailed).
  explicit TlsSession(Send send);
  // The side that called `host`. Its failures, like all later ones, are Error(HostUnreachable).
  TlsSession(Send send, std::string host);
  TlsSession(const TlsSession&) = delete;
  TlsSession& operator=(const TlsSession&) = delete;
  ~TlsSession();  // Tells the peer why it ends, if that takes no waiting.

  // For what has arrived, once a call below has asked for more. `wanted` is only a hint.
  std::span<char> input_room(std::size_t wanted);
  void add_input(std::size_t count) { input_.extend(count); }

  // False if it needs more input. Call flush() in either case.
  bool shake_hands();
  // Empty if it needs more input, and 0 once the peer has closed.
  std::optional<std::size_t> read(std::span<char> into);
  // As Socket::try_write().
  std::size_t try_write(std::string_view bytes);
  bool flush();  // Whether all that was waiting has been sent.

  const std::string& peer_subject() const { return peer_subject_; }

 private:
  void start(SSL_CTX* context);
  static BIO* open_pipe(TlsSession& session);
  void check_peer();
  bool send_output();
  [[noreturn]] void fail_handshake(std::string_view reason);
  [[noreturn]] void fail_transfer();

  Send send_;
  std::string host_;  // Empty on the side that accepted.
  std::shared_ptr<const TlsContext> context_;
  std::string peer_subject_;
  Buffer input_;  // The reader's, as is the count.
  std::size_t input_taken_ = 0;

  std::mutex mutex_;
  Buffer output_;
  std::size_t output_sent_ = 0;
  std::size_t unreported_ = 0;  // Plain bytes in the output that try_write() has yet to count.
  bool is_sound_ = false;
  std::unique_ptr<SSL, void (*)(SSL*)> ssl_{nullptr, nullptr};
};

}  // namespace ostraca::net
