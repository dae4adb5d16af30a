#pragma once

#include <string>

namespace ostraca::net {

// Each mode talks to its neighbours, so a cluster can move up one mode at a time.
enum class TlsMode {
  kDisabled,
  kAllow,    // Accepts both kinds of connection, and makes plain ones.
  kPrefer,   // Accepts both, and makes TLS ones.
  kRequire,  // Only TLS.
};

struct TlsSettings {
  // One direction's PEM files. An empty path is none.
  struct Files {
    std::string certificate;  // With its chain and its private key.
    std::string password;     // Of that key.
    std::string authorities;  // Those who may sign the other side's certificate.
  };

  TlsMode mode = TlsMode::kDisabled;
  Files server;  // --tlsCertificateKeyFile, and --tlsCAFile, which checks the servers that we call.
  // --tlsClusterFile, shown to those servers, and --tlsClusterCAFile, which checks our callers.
  // Each falls back on its counterpart above.
  Files cluster;
  std::string revocations;
  bool uses_system_authorities = false;
  bool withholds_certificate = false;  // From the servers that we call.
  bool allows_no_certificate = false;
  bool allows_invalid_certificates = false;
  bool allows_invalid_host_names = false;
  bool allows_version_1_2 = true;
  bool allows_version_1_3 = true;
};

}  // namespace ostraca::net
