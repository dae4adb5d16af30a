#include "server/net/tls_session.h"

#include <arpa/inet.h>
#include <openssl/err.h>
#include <openssl/ssl.h>
#include <openssl/x509v3.h>

#include <algorithm>
#include <new>
#include <utility>

#include "proto/error.h"
#include "server/log.h"
#include "server/net/tls_context.h"

namespace ostraca::net {
namespace {

constexpr ErrorCode kHandshakeFailed{141};
constexpr std::size_t kLeastInputBytes = std::size_t{2} << 10;
constexpr std::size_t kMostInputBytes = std::size_t{128} << 10;
// Several records leave in one system call, and are still in the cache when they do.
constexpr std::size_t kEncryptedAtOnceBytes = std::size_t{64} << 10;

bool is_ip_address(const std::string& host) {
  in6_addr parsed{};
  return inet_pton(AF_INET, host.c_str(), &parsed) == 1 ||
         inet_pton(AF_INET6, host.c_str(), &parsed) == 1;
}

// As MongoDB does, it also takes an address that is written among the DNS names.
bool names_host(X509* certificate, const std::string& host) {
  const bool is_address = is_ip_address(host);
  if (is_address && X509_check_ip_asc(certificate, host.c_str(), 0) == 1) return true;
  const unsigned flags =
      is_address ? X509_CHECK_FLAG_NO_WILDCARDS : X509_CHECK_FLAG_NO_PARTIAL_WILDCARDS;
  return X509_check_host(certificate, host.data(), host.size(), flags, nullptr) == 1;
}

TlsSession& session_of(BIO* pipe) { return *static_cast<TlsSession*>(BIO_get_data(pipe)); }

}  // namespace

TlsSession::TlsSession(Send send) : send_(std::move(send)), context_(current_tls_context()) {
  start(context_->accepting.get());
  SSL_set_accept_state(ssl_.get());
}

TlsSession::TlsSession(Send send, std::string host)
    : send_(std::move(send)), host_(std::move(host)), context_(current_tls_context()) {
  start(context_->connecting.get());
  SSL_set_connect_state(ssl_.get());
  if (!is_ip_address(host_)) SSL_set_tlsext_host_name(ssl_.get(), host_.c_str());
}

TlsSession::~TlsSession() {
  if (is_sound_) SSL_shutdown(ssl_.get());
  ERR_clear_error();
  try {
    send_output();
  } catch (const Error& error) {
    log::debug("The end of a TLS connection was not sent: {}", error.what());
  }
}

void TlsSession::start(SSL_CTX* context) {
  ssl_ = {SSL_new(context), SSL_free};
  if (!ssl_) fail_handshake(take_openssl_error());
  BIO* pipe = open_pipe(*this);
  SSL_set_bio(ssl_.get(), pipe, pipe);
}

// OpenSSL's view of input_ and output_.
BIO* TlsSession::open_pipe(TlsSession& session) {
  static BIO_METHOD* const kMethod = [] {
    BIO_METHOD* method = BIO_meth_new(BIO_get_new_index() | BIO_TYPE_SOURCE_SINK, "ostraca");
    BIO_meth_set_read_ex(method, [](BIO* pipe, char* into, std::size_t room, std::size_t* count) {
      TlsSession& self = session_of(pipe);
      *count = self.input_.view().copy(into, room, self.input_taken_);
      self.input_taken_ += *count;
      BIO_clear_retry_flags(pipe);
      if (*count == 0) BIO_set_retry_read(pipe);
      return *count > 0 ? 1 : 0;
    });
    BIO_meth_set_write_ex(method,
                          [](BIO* pipe, const char* bytes, std::size_t size, std::size_t* count) {
                            session_of(pipe).output_.append({bytes, size});
                            *count = size;
                            return 1;
                          });
    BIO_meth_set_ctrl(
        method, [](BIO*, int request, long, void*) { return request == BIO_CTRL_FLUSH ? 1L : 0L; });
    return method;
  }();
  BIO* pipe = BIO_new(kMethod);
  if (pipe == nullptr) throw std::bad_alloc();
  BIO_set_data(pipe, &session);
  BIO_set_init(pipe, 1);
  return pipe;
}

std::span<char> TlsSession::input_room(std::size_t wanted) {
  if (input_taken_ == input_.size()) {
    input_.clear();
    input_taken_ = 0;
  }
  input_.reserve(input_.size() + std::clamp(wanted, kLeastInputBytes, kMostInputBytes));
  return {input_.data() + input_.size(), input_.capacity() - input_.size()};
}

bool TlsSession::shake_hands() {
  const std::lock_guard lock(mutex_);
  ERR_clear_error();
  const int result = SSL_do_handshake(ssl_.get());
  if (result == 1) {
    check_peer();
    is_sound_ = true;
    return true;
  }
  if (SSL_get_error(ssl_.get(), result) == SSL_ERROR_WANT_READ) return false;
  const bool is_untrusted = ERR_GET_REASON(ERR_peek_error()) == SSL_R_CERTIFICATE_VERIFY_FAILED;
  const std::string reason = take_openssl_error();
  if (!is_untrusted) fail_handshake(reason);
  fail_handshake(fmt::format("its certificate is refused: {}",
                             X509_verify_cert_error_string(SSL_get_verify_result(ssl_.get()))));
}

void TlsSession::check_peer() {
  X509* certificate = SSL_get0_peer_certificate(ssl_.get());
  if (certificate == nullptr || SSL_get_verify_result(ssl_.get()) != X509_V_OK) return;
  peer_subject_ = subject_of(*certificate);
  const TlsSettings& settings = context_->settings;
  if (host_.empty() || settings.allows_invalid_host_names || settings.allows_invalid_certificates) {
    return;
  }
  if (names_host(certificate, host_)) return;
  fail_handshake(fmt::format("its certificate, of {}, does not name that host", peer_subject_));
}

std::optional<std::size_t> TlsSession::read(std::span<char> into) {
  const std::lock_guard lock(mutex_);
  const std::size_t unsent = output_.size();
  std::size_t filled = 0;
  while (filled < into.size() && (input_taken_ < input_.size() || SSL_pending(ssl_.get()) > 0)) {
    std::size_t count = 0;
    ERR_clear_error();
    if (SSL_read_ex(ssl_.get(), into.data() + filled, into.size() - filled, &count) == 1) {
      filled += count;
      continue;
    }
    const int problem = SSL_get_error(ssl_.get(), 0);
    if (problem == SSL_ERROR_ZERO_RETURN) break;
    if (problem != SSL_ERROR_WANT_READ) fail_transfer();
  }
  // Only a refusal to renegotiate is written while reading. Nobody would send it, so the peer would
  // wait for ever, or pile up more of them.
  if (output_.size() > unsent && SSL_version(ssl_.get()) == TLS1_2_VERSION) {
    fail(ErrorCode::kProtocolError, "the peer asked to renegotiate TLS");
  }
  if (filled > 0 || (SSL_get_shutdown(ssl_.get()) & SSL_RECEIVED_SHUTDOWN) != 0) return filled;
  return std::nullopt;
}

// Bytes count as written only once their records have left, so that a caller which has nothing
// more to write never leaves some behind.
std::size_t TlsSession::try_write(std::string_view bytes) {
  const std::lock_guard lock(mutex_);
  std::size_t written = 0;
  while (send_output()) {
    // The caller may offer the rest in smaller pieces than before.
    const std::size_t reported = std::min(unreported_, bytes.size() - written);
    unreported_ -= reported;
    written += reported;
    if (written == bytes.size()) break;
    const std::string_view next = bytes.substr(written, kEncryptedAtOnceBytes);
    if (SSL_write_ex(ssl_.get(), next.data(), next.size(), &unreported_) != 1) fail_transfer();
  }
  return written;
}

bool TlsSession::flush() {
  const std::lock_guard lock(mutex_);
  return send_output();
}

bool TlsSession::send_output() {
  if (output_.empty()) return true;
  output_sent_ += send_(output_.view().substr(output_sent_));
  if (output_sent_ < output_.size()) return false;
  output_.clear();
  output_sent_ = 0;
  return true;
}

void TlsSession::fail_handshake(std::string_view reason) {
  if (host_.empty()) fail(kHandshakeFailed, "the TLS handshake with a caller failed: {}", reason);
  fail(ErrorCode::kHostUnreachable, "the TLS handshake with {} failed: {}", host_, reason);
}

void TlsSession::fail_transfer() {
  is_sound_ = false;
  fail(ErrorCode::kHostUnreachable, "a TLS connection failed: {}", take_openssl_error());
}

}  // namespace ostraca::net
