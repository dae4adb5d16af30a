#pragma once

#include <string>
#include <vector>

#include "deploy/arguments.h"
#include "deploy/client/uri.h"
#include "deploy/layout.h"

// TLS for the `ostraca` program and the clusters that it starts. Failures throw Error.
namespace ostraca::deploy {

// For a subcommand that takes a URI. They are mongosh's.
inline constexpr Flag kClientTlsFlags[] = {
    {"tls", "", "Connect with TLS, as does ?tls=true and any other TLS option"},
    {"tlsCAFile", "FILE", "Authorities that may sign the servers' certificates (the system's)"},
    {"tlsCertificateKeyFile", "FILE", "A certificate and key to show to the servers"},
    {"tlsCertificateKeyFilePassword", "PASSWORD", "Of that key"},
    {"tlsCRLFile", "FILE", "Revoked certificates"},
    {"tlsAllowInvalidHostnames", "", "Accept a certificate that names another host"},
    {"tlsAllowInvalidCertificates", "", "Accept any certificate"},
};

// Makes every later connection of this process follow the URI and the flags above.
void use_client_tls(const Uri& uri, const Arguments& arguments);

// For a subcommand that starts servers. They are the servers' own.
inline constexpr Flag kClusterTlsFlags[] = {
    {"tlsMode", "MODE", "disabled, allowTLS, preferTLS or requireTLS; kept in the folder"},
    {"tlsCertificateKeyFile", "FILE", "The servers' certificate, for 127.0.0.1, and its key"},
    {"tlsCertificateKeyFilePassword", "PASSWORD", "Of that key"},
    {"tlsCAFile", "FILE", "Authorities that may sign the servers' and clients' certificates"},
    {"tlsClusterFile", "FILE", "A certificate and key that nodes show to each other instead"},
    {"tlsClusterPassword", "PASSWORD", "Of that key"},
    {"tlsClusterCAFile", "FILE", "Authorities for the certificates of callers instead"},
    {"tlsCRLFile", "FILE", "Revoked certificates"},
    {"tlsDisabledProtocols", "LIST", "TLS1_2 or TLS1_3"},
    {"tlsAllowConnectionsWithoutCertificates", "", "Let clients come without a certificate"},
    {"tlsAllowInvalidHostnames", "", "Accept a certificate that names another host"},
    {"tlsAllowInvalidCertificates", "", "Accept any certificate"},
};

// If any of those flags is given, checks that the nodes could talk to each other with them, and
// records them in the folder, in place of earlier ones. Then does use_cluster_tls().
void choose_cluster_tls(const Layout& layout, const Arguments& arguments);
// Makes every later connection of this process like those between the cluster's nodes.
void use_cluster_tls(const Layout& layout);

std::vector<std::string> server_tls_flags(const Layout& layout);
// What mongosh needs after the URI, with a space before each word.
std::string shell_tls_flags();

}  // namespace ostraca::deploy
