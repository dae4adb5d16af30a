#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "proto/error_code.h"
#include "proto/scalars.h"
#include "server/net/tls_settings.h"

// TLS is one setting for the whole process, which every Socket follows. Thread-safe.
namespace ostraca::net {

inline constexpr ErrorCode kInvalidTlsConfiguration{140};

// Reads the files, so it blocks. Throws Error(kInvalidTlsConfiguration), having changed nothing.
// A process that only calls others needs no certificate.
void configure_tls(const TlsSettings& settings);
// The same with the settings in force. Open connections carry on as they are.
void reload_tls_files();

TlsSettings tls_settings();
TlsMode tls_mode();
// Throws Error(BadValue) unless it is the next step from allowTLS or preferTLS.
void raise_tls_mode(TlsMode mode);

std::string_view name_of(TlsMode mode);
std::optional<TlsMode> find_tls_mode(std::string_view name);

struct CertificateSummary {
  std::string subject;  // In RFC 2253's form.
  Date expires;
};
// What this process shows to its clients. Empty without TLS.
std::optional<CertificateSummary> server_certificate();
// Of what it shows to other nodes; or empty.
std::string own_certificate_subject();

// Throws what a connection would, unless a node with these settings could call another at `host`.
void require_mutual_trust(const std::string& host);

std::string_view running_openssl_version();
std::string_view compiled_openssl_version();

}  // namespace ostraca::net
