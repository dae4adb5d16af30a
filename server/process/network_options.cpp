#include "server/process/network_options.h"

#include <algorithm>
#include <charconv>
#include <iterator>

#include "proto/error.h"
#include "server/net/tls.h"
#include "server/process/option_table.h"

namespace ostraca {
namespace {

constexpr ErrorCode kInvalid = ErrorCode::kInvalidOptions;
constexpr unsigned kAllPermissions = 0777;
constexpr int kOctal = 8;

// Versions before 1.2 are always off.
constexpr std::pair<std::string_view, bool net::TlsSettings::*> kProtocols[] = {
    {"none", nullptr},
    {"TLS1_0", nullptr},
    {"TLS1_1", nullptr},
    {"TLS1_2", &net::TlsSettings::allows_version_1_2},
    {"TLS1_3", &net::TlsSettings::allows_version_1_3},
};

// MongoDB has these as parameters, though they can be set only at the start.
constexpr std::pair<std::string_view, bool net::TlsSettings::*> kTlsParameters[] = {
    {"tlsUseSystemCA", &net::TlsSettings::uses_system_authorities},
    {"tlsWithholdClientCertificate", &net::TlsSettings::withholds_certificate},
};

void take_tls_parameters(Options& options) {
  for (const auto& [name, member] : kTlsParameters) {
    const auto given = std::ranges::find(options.parameters, name, &ParameterSetting::name);
    if (given == options.parameters.end()) continue;
    options.tls.*member = given->value == "true" || given->value == "1";
    if (!(options.tls.*member) && given->value != "false" && given->value != "0") {
      fail(kInvalid, "bad value '{}' for {}: expected true or false", given->value, name);
    }
    options.parameters.erase(given);
  }
}

Value setting_at(const Options& options, std::initializer_list<std::string_view> path) {
  Value found = options.parsed.view();
  for (const std::string_view key : path) {
    found = found.is_document() ? found.as_document()[key] : Value();
  }
  return found;
}

void require_complete(const net::TlsSettings& settings) {
  const net::TlsSettings::Files& server = settings.server;
  if (server.certificate.empty()) fail(kInvalid, "--tlsMode needs --tlsCertificateKeyFile");
  if (server.authorities.empty() != settings.uses_system_authorities) {
    fail(kInvalid, "--tlsMode needs either --tlsCAFile or --setParameter tlsUseSystemCA=true");
  }
  if (!settings.cluster.password.empty() && settings.cluster.certificate.empty()) {
    fail(kInvalid, "--tlsClusterPassword needs --tlsClusterFile");
  }
}

void finish_tls(Options& options) {
  take_tls_parameters(options);
  if (options.tls.mode != net::TlsMode::kDisabled) return require_complete(options.tls);
  // Whoever gives a certificate expects encryption, and must not go without it unawares.
  const Value given = setting_at(options, {"net", "tls"});
  if (!given.is_document()) return;
  for (const auto& [key, value] : given.as_document()) {
    if (key != "mode") fail(kInvalid, "net.tls.{} needs a --tlsMode other than disabled", key);
  }
}

void finish_unix_sockets(Options& options) {
  const auto is_path = [](const std::string& host) { return host.starts_with('/'); };
  std::ranges::copy_if(options.bind_hosts, std::back_inserter(options.unix_sockets), is_path);
  std::erase_if(options.bind_hosts, is_path);
  if (options.bind_hosts.empty()) {
    fail(kInvalid, "--bind_ip needs an address beside its paths, by which the node names itself");
  }
  const Value enabled = setting_at(options, {"net", "unixDomainSocket", "enabled"});
  std::string& folder = options.unix_socket_prefix;
  if (enabled.identical(true) && folder.empty()) folder = "/tmp";
  if (enabled.identical(false) || folder.empty()) return;
  options.unix_sockets.push_back(fmt::format("{}/mongodb-{}.sock", folder, options.port));
}

}  // namespace

void set_tls_mode(Options& options, std::string_view value) {
  const std::optional<net::TlsMode> mode = net::find_tls_mode(value);
  if (!mode) fail(kInvalid, "expected disabled, allowTLS, preferTLS or requireTLS");
  options.tls.mode = *mode;
}

void set_disabled_protocols(Options& options, std::string_view value) {
  net::TlsSettings& tls = options.tls;
  tls.allows_version_1_2 = tls.allows_version_1_3 = true;
  for (const std::string& name : split_list(value)) {
    const auto* row = std::ranges::find(kProtocols, name, [](auto& known) { return known.first; });
    if (row == std::end(kProtocols)) {
      fail(kInvalid, "expected some of TLS1_0, TLS1_1, TLS1_2 and TLS1_3, or none");
    }
    if (row->second != nullptr) tls.*row->second = false;
  }
  if (!tls.allows_version_1_2 && !tls.allows_version_1_3) {
    fail(kInvalid, "that leaves none, since versions before TLS1_2 are always off");
  }
}

// MongoDB reads a number as C does, so 0770 and 504 are the same.
void set_socket_permissions(Options& options, std::string_view value) {
  unsigned& bits = options.unix_socket_permissions;
  const char* end = value.data() + value.size();
  const auto result =
      std::from_chars(value.data(), end, bits, value.starts_with('0') ? kOctal : 10);
  if (result.ec != std::errc() || result.ptr != end || bits > kAllPermissions) {
    fail(kInvalid, "expected a mode such as 0770");
  }
}

void finish_network_options(Options& options) {
  finish_tls(options);
  finish_unix_sockets(options);
}

}  // namespace ostraca
