#include "server/process/security_options.h"

#include <arpa/inet.h>

#include <algorithm>

#include "proto/error.h"

namespace ostraca {
namespace {

constexpr ErrorCode kInvalid = ErrorCode::kInvalidOptions;

constexpr std::pair<std::string_view, ClusterAuthMode> kModes[] = {
    {"keyFile", ClusterAuthMode::kKeyFile},
    {"sendKeyFile", ClusterAuthMode::kSendKeyFile},
    {"sendX509", ClusterAuthMode::kSendX509},
    {"x509", ClusterAuthMode::kX509}};

// Any other name may lead elsewhere tomorrow.
bool is_loopback_host(const std::string& host) {
  in_addr ipv4{};
  if (::inet_pton(AF_INET, host.c_str(), &ipv4) == 1) return host.starts_with("127.");
  return host == "localhost" || host == "::1";
}

void require_loopback(const Options& options) {
  const auto open = std::ranges::find_if_not(options.bind_hosts, is_loopback_host);
  if (open == options.bind_hosts.end()) return;
  fail(kInvalid,
       "refusing to listen on {} without access control, since anyone who can reach it could read "
       "and change everything.\n"
       "  For a cluster or a replica set, give every node the same key:\n"
       "    (umask 077; openssl rand -base64 48 > cluster.key)   and   --keyFile cluster.key\n"
       "  For a lone ostraca-shard, --auth is enough.\n"
       "  Then make the first user from this machine; see docs/security.md.\n"
       "  To insist on an open server, give --noauth (security.authorization: disabled)",
       *open);
}

void check_mode(const Options& options) {
  const ClusterAuthMode mode = options.cluster_auth_mode;
  if (options.no_auth) fail(kInvalid, "--noauth excludes --keyFile and --clusterAuthMode");
  if (mode != ClusterAuthMode::kX509 && options.key_file.empty()) {
    fail(kInvalid, "this --clusterAuthMode needs --keyFile");
  }
  if (mode == ClusterAuthMode::kX509 && !options.key_file.empty()) {
    fail(kInvalid, "--clusterAuthMode x509 uses no --keyFile");
  }
  if (mode >= ClusterAuthMode::kSendX509 && options.tls.mode < net::TlsMode::kPrefer) {
    fail(kInvalid, "this --clusterAuthMode needs --tlsMode preferTLS or requireTLS");
  }
}

}  // namespace

void set_auth(Options& options, std::string_view) {
  options.access_control = true;
  options.no_auth = false;
}

void set_no_auth(Options& options, std::string_view) {
  options.access_control = false;
  options.no_auth = true;
}

void set_cluster_auth_mode(Options& options, std::string_view value) {
  const auto* mode = std::ranges::find(kModes, value, [](const auto& row) { return row.first; });
  if (mode == std::end(kModes)) fail(kInvalid, "expected keyFile, sendKeyFile, sendX509 or x509");
  options.cluster_auth_mode = mode->second;
}

void finish_security_options(Options& options) {
  if (options.cluster_auth_mode == ClusterAuthMode::kNone && !options.key_file.empty()) {
    options.cluster_auth_mode = ClusterAuthMode::kKeyFile;
  }
  const bool has_peers =
      options.program == Program::kRouter || !options.replica_set.empty() || options.shard_server;
  if (options.cluster_auth_mode != ClusterAuthMode::kNone) {
    check_mode(options);
    options.access_control = true;
  } else if (options.access_control && has_peers) {
    fail(kInvalid, "--auth needs --keyFile or --clusterAuthMode x509, for the other nodes' logins");
  }
  if (!options.access_control && !options.no_auth) require_loopback(options);
}

}  // namespace ostraca
