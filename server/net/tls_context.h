#pragma once

#include <openssl/types.h>

#include <memory>
#include <optional>
#include <string>

#include "server/net/tls.h"

namespace ostraca::net {

// The certificates and the rules that one reading of the files gave. Immutable.
struct TlsContext {
  // Throws Error(kInvalidTlsConfiguration).
  explicit TlsContext(TlsSettings given);

  TlsSettings settings;
  std::shared_ptr<SSL_CTX> accepting;  // Null without a certificate.
  std::shared_ptr<SSL_CTX> connecting;
  std::optional<CertificateSummary> server_certificate;
  std::optional<CertificateSummary> cluster_certificate;
};

// For new connections. Null until TLS is configured.
std::shared_ptr<const TlsContext> current_tls_context();

std::string subject_of(const X509& certificate);
// Explains this thread's failed call to OpenSSL, and forgets it.
std::string take_openssl_error();

}  // namespace ostraca::net
