#include "server/process/option_table.h"

#include <algorithm>
#include <charconv>
#include <utility>

#include "proto/error.h"
#include "proto/wire.h"
#include "server/net/socket.h"
#include "server/process/network_options.h"
#include "server/process/resources.h"
#include "server/process/security_options.h"

namespace ostraca {
namespace {

constexpr unsigned kShard = program_bit(Program::kShard);
constexpr unsigned kConfigServer = program_bit(Program::kConfigServer);
constexpr unsigned kRouter = program_bit(Program::kRouter);
constexpr unsigned kNodes = kShard | kConfigServer;
constexpr unsigned kAll = kNodes | kRouter;

constexpr double kMinMemoryGigabytes = 0.05;
constexpr double kMaxMemoryGigabytes = 10'000;
constexpr std::uint64_t kMaxLogMegabytes = std::uint64_t{1} << 30;
constexpr std::size_t kMaxConnections = 1'000'000;
constexpr int kMaxVerbosity = 5;

template <class Number>
Number parse_number(std::string_view text, Number least, Number most) {
  Number number{};
  const char* end = text.data() + text.size();
  const auto result = std::from_chars(text.data(), end, number);
  const bool in_range = number >= least && number <= most;
  if (result.ec != std::errc() || result.ptr != end || !in_range) {
    fail(ErrorCode::kInvalidOptions, "expected a {} from {} to {}",
         std::is_integral_v<Number> ? "whole number" : "number", least, most);
  }
  return number;
}

template <auto Member>
void set_text(Options& options, std::string_view value) {
  options.*Member = value;
}

template <auto Member>
void switch_on(Options& options, std::string_view) {
  options.*Member = true;
}

void set_port(Options& options, std::string_view value) {
  options.port = parse_number<std::uint16_t>(value, 1, UINT16_MAX);
}

void bind_everywhere(Options& options, std::string_view) { options.bind_hosts = {"0.0.0.0"}; }

void set_bind_hosts(Options& options, std::string_view value) {
  options.bind_hosts = split_list(value);
  for (const std::string& host : options.bind_hosts) {
    if (host.find('/') != std::string::npos && !host.starts_with('/')) {
      fail(ErrorCode::kInvalidOptions, "the path of a Unix domain socket must be absolute");
    }
  }
  // The second would find the port taken by the first.
  if (std::ranges::count(options.bind_hosts, "127.0.0.1") != 0) {
    std::erase(options.bind_hosts, "localhost");
  }
  if (value == "*") bind_everywhere(options, value);
}

void set_http_port(Options& options, std::string_view value) {
  options.http_port = parse_number<std::uint16_t>(value, 1, UINT16_MAX);
}

void set_http_hosts(Options& options, std::string_view value) {
  options.http_hosts = split_list(value);
  for (const std::string& name : options.http_hosts) {
    if (name.find_first_of(":/*") == std::string::npos) continue;
    fail(ErrorCode::kInvalidOptions, "expected whole host names, without ports");
  }
}

void set_log_rotation(Options& options, std::string_view value) {
  options.log_rotate_reopens = value == "reopen";
  if (value != "reopen" && value != "rename") {
    fail(ErrorCode::kInvalidOptions, "expected rename or reopen");
  }
}

void set_max_connections(Options& options, std::string_view value) {
  options.max_connections = parse_number<std::size_t>(value, 1, kMaxConnections);
}

void set_compressors(Options& options, std::string_view value) {
  options.compressors.clear();
  if (value == "disabled") return;
  options.compressors = split_list(value);
  for (const std::string& name : options.compressors) {
    if (wire::find_compressor(name)) continue;
    fail(ErrorCode::kInvalidOptions, "expected some of snappy, zstd and zlib, or disabled");
  }
}

void set_memory(Options& options, std::string_view value) {
  const double gigabytes = parse_number(value, kMinMemoryGigabytes, kMaxMemoryGigabytes);
  options.memory_bytes = static_cast<std::uint64_t>(gigabytes * kBytesPerGigabyte);
}

void set_log_retention(Options& options, std::string_view value) {
  options.log_retention_bytes = parse_number<std::uint64_t>(value, 1, kMaxLogMegabytes) << 20;
}

void set_replica_set(Options& options, std::string_view value) {
  if (value.find('/') != std::string_view::npos) {
    fail(ErrorCode::kInvalidOptions, "expected a name alone; replSetInitiate lists the members");
  }
  options.replica_set = value;
}

void set_config_servers(Options& options, std::string_view value) {
  const std::size_t slash = value.find('/');
  if (slash == 0 || slash == std::string_view::npos) {
    fail(ErrorCode::kInvalidOptions, "expected NAME/host:port,host:port,...");
  }
  options.config_set = value.substr(0, slash);
  options.config_hosts.clear();
  for (const std::string& host : split_list(value.substr(slash + 1))) {
    options.config_hosts.push_back(net::Address::parse(host).to_string());
  }
}

void set_parameter(Options& options, std::string_view value) {
  const std::size_t equals = value.find('=');
  if (equals == 0 || equals == std::string_view::npos) {
    fail(ErrorCode::kInvalidOptions, "expected name=value");
  }
  const std::string name(value.substr(0, equals));
  std::erase_if(options.parameters, [&](const auto& earlier) { return earlier.name == name; });
  options.parameters.push_back({name, std::string(value.substr(equals + 1))});
}

void set_slow_millis(Options& options, std::string_view value) {
  const auto millis = parse_number<std::int32_t>(value, INT32_MIN, INT32_MAX);
  set_parameter(options, fmt::format("slowCommandMillis={}", millis));
}

void set_verbosity(Options& options, std::string_view value) {
  const bool letters = value.find_first_not_of('v') == std::string_view::npos;
  if (letters || parse_number(value, 0, kMaxVerbosity) > 0) options.log_level = log::Level::kDebug;
}

void be_quiet(Options& options, std::string_view) { options.log_level = log::Level::kWarning; }

using enum OptionKind;
using Tls = net::TlsSettings;

constexpr std::string_view kMemoryKey = "storage.wiredTiger.engineConfig.cacheSizeGB";

constexpr OptionRow kOptions[] = {
    {"port", "net.port", kNumber, kAll,
     "Port to listen on (27017; 27018 with --shardsvr; 27019 for a config server)", set_port},
    {"bind_ip", "net.bindIp", kList, kAll, "Addresses to listen on, with commas (127.0.0.1)",
     set_bind_hosts},
    {"bind_ip_all", "net.bindIpAll", kSwitch, kAll, "Listen on every IPv4 address",
     bind_everywhere},
    {"maxConns", "net.maxIncomingConnections", kNumber, kAll,
     "Most connections to accept at once (20000)", set_max_connections},
    {"networkMessageCompressors", "net.compression.compressors", kList, kAll,
     "Compressors that clients may choose, or disabled (snappy,zstd,zlib)", set_compressors},
    {"httpPort", "net.http.port", kNumber, kAll,
     "Port for /metrics, /health and a router's dashboard (none)", set_http_port},
    {"httpHosts", "net.http.allowedHosts", kList, kAll,
     "Further host names under which that port is visited, with commas", set_http_hosts},
    {"unixSocketPrefix", "net.unixDomainSocket.pathPrefix", kText, kAll,
     "Also listen on mongodb-PORT.sock in this folder", set_text<&Options::unix_socket_prefix>},
    {"filePermissions", "net.unixDomainSocket.filePermissions", kText, kAll,
     "Mode of Unix domain sockets (0700)", set_socket_permissions},
    {"nounixsocket", "net.unixDomainSocket.enabled", kSwitch, kAll,
     "Open no such socket, as is the default", nullptr, "false"},
    {"", "net.unixDomainSocket.enabled", kSwitch, kAll, ""},

    {"tlsMode", "net.tls.mode", kText, kAll,
     "disabled, allowTLS, preferTLS or requireTLS (disabled)", set_tls_mode},
    {"tlsCertificateKeyFile", "net.tls.certificateKeyFile", kText, kAll,
     "PEM file with this server's certificate, its chain and its key",
     set_tls_file<&Tls::server, &Tls::Files::certificate>},
    {"tlsCertificateKeyFilePassword", "net.tls.certificateKeyFilePassword", kSecret, kAll,
     "Password of that key", set_tls_file<&Tls::server, &Tls::Files::password>},
    {"tlsCAFile", "net.tls.CAFile", kText, kAll,
     "Authorities that may sign the certificates of clients and other nodes",
     set_tls_file<&Tls::server, &Tls::Files::authorities>},
    {"tlsClusterFile", "net.tls.clusterFile", kText, kAll,
     "Certificate and key to show when calling other nodes (--tlsCertificateKeyFile)",
     set_tls_file<&Tls::cluster, &Tls::Files::certificate>},
    {"tlsClusterPassword", "net.tls.clusterPassword", kSecret, kAll, "Password of that key",
     set_tls_file<&Tls::cluster, &Tls::Files::password>},
    {"tlsClusterCAFile", "net.tls.clusterCAFile", kText, kAll,
     "Authorities for the certificates of incoming connections (--tlsCAFile)",
     set_tls_file<&Tls::cluster, &Tls::Files::authorities>},
    {"tlsCRLFile", "net.tls.CRLFile", kText, kAll, "PEM file with revocation lists",
     [](Options& options, std::string_view path) { options.tls.revocations = path; }},
    {"tlsDisabledProtocols", "net.tls.disabledProtocols", kList, kAll,
     "TLS1_2 or TLS1_3; earlier versions are always off", set_disabled_protocols},
    {"tlsAllowConnectionsWithoutCertificates", "net.tls.allowConnectionsWithoutCertificates",
     kSwitch, kAll, "Let clients come without a certificate",
     switch_on_tls<&Tls::allows_no_certificate>},
    {"tlsAllowInvalidHostnames", "net.tls.allowInvalidHostnames", kSwitch, kAll,
     "Accept a node whose certificate names another host",
     switch_on_tls<&Tls::allows_invalid_host_names>},
    {"tlsAllowInvalidCertificates", "net.tls.allowInvalidCertificates", kSwitch, kAll,
     "Accept any certificate, though not as a login",
     switch_on_tls<&Tls::allows_invalid_certificates>},

    {"dbpath", "storage.dbPath", kText, kNodes,
     "Data folder, created if missing (/data/db; /data/configdb for a config server)",
     set_text<&Options::db_path>},
    {"cacheSizeGB", kMemoryKey, kNumber, kAll,
     "Memory of this process, in GB (a quarter of the machine's)", set_memory},
    {"wiredTigerCacheSizeGB", kMemoryKey, kNumber, kNodes, "The same as --cacheSizeGB", set_memory},

    {"replSet", "replication.replSetName", kText, kNodes,
     "Name of the replica set; the node waits for replSetInitiate", set_replica_set},
    {"oplogSize", "replication.oplogSizeMB", kNumber, kNodes,
     "Log kept for streams and lagging members, in MB (1024)", set_log_retention},
    {"shardsvr", "sharding.clusterRole", kSwitch, kShard, "Let addShard take this node's set",
     switch_on<&Options::shard_server>, "shardsvr"},
    {"configsvr", "sharding.clusterRole", kSwitch, kConfigServer,
     "Be a config server, as this program always is", nullptr, "configsvr"},
    {"configdb", "sharding.configDB", kText, kRouter, "The config servers: NAME/host:port,...",
     set_config_servers},

    {"auth", "security.authorization", kSwitch, kAll, "Demand a login, and check privileges",
     set_auth, "enabled"},
    {"noauth", "security.authorization", kSwitch, kAll,
     "Serve anyone, even on an address other than loopback", set_no_auth, "disabled"},
    {"keyFile", "security.keyFile", kText, kAll,
     "The secret with which nodes log in to each other; implies --auth",
     set_text<&Options::key_file>},
    {"clusterAuthMode", "security.clusterAuthMode", kText, kAll,
     "How nodes log in: keyFile, sendKeyFile, sendX509 or x509 (keyFile)", set_cluster_auth_mode},

    {"logpath", "systemLog.path", kText, kAll, "Log to this file, not to standard output",
     set_text<&Options::log_path>},
    {"logappend", "systemLog.logAppend", kSwitch, kAll,
     "Add to the old log file instead of renaming it", switch_on<&Options::log_append>},
    {"logRotate", "systemLog.logRotate", kText, kAll,
     "What logRotate and SIGUSR1 do with the file: rename, or reopen (rename)", set_log_rotation},
    {"slowms", "operationProfiling.slowOpThresholdMs", kNumber, kAll,
     "Log the commands that take this many milliseconds (100)", set_slow_millis},
    {"quiet", "systemLog.quiet", kSwitch, kAll, "Log only warnings and errors", be_quiet},
    {"verbose", "systemLog.verbosity", kVerbosity, kAll, "Log debugging detail", set_verbosity},
    {"fork", "processManagement.fork", kSwitch, kAll,
     "Go to the background once listening; needs --logpath", switch_on<&Options::fork>},
    {"pidfilepath", "processManagement.pidFilePath", kText, kAll,
     "Write the process id to this file", set_text<&Options::pid_file_path>},
    {"setParameter", "setParameter", kPairs, kAll, "Set a server parameter: name=value",
     set_parameter},

    // The configuration files of MongoDB's packages have these two.
    {"", "systemLog.destination", kSwitch, kAll, "", nullptr, "file"},
    {"", "processManagement.timeZoneInfo", kSwitch, kAll, "", nullptr, "/usr/share/zoneinfo"},
};

constexpr std::string_view kMongoDbFlagPrefixes[] = {"audit",
                                                     "clusterIpSourceAllowlist",
                                                     "configExpand",
                                                     "directoryperdb",
                                                     "enableEncryption",
                                                     "enableMajorityReadConcern",
                                                     "ipv6",
                                                     "journal",
                                                     "ldap",
                                                     "listenBacklog",
                                                     "localThreshold",
                                                     "nojournal",
                                                     "noscripting",
                                                     "notablescan",
                                                     "oplogMinRetentionHours",
                                                     "outputConfig",
                                                     "profile",
                                                     "redactClientLogData",
                                                     "repair",
                                                     "shutdown",
                                                     "slowOpSampleRate",
                                                     "ssl",
                                                     "storageEngine",
                                                     "syncdelay",
                                                     "sysinfo",
                                                     "syslog",
                                                     "timeStampFormat",
                                                     "timeZoneInfo",
                                                     "tlsClusterAuthX509",
                                                     "tlsFIPSMode",
                                                     "tlsLogVersions",
                                                     "tlsOnNormalPorts",
                                                     "traceExceptions",
                                                     "transitionToAuth",
                                                     "upgrade",
                                                     "wiredTiger"};

}  // namespace

std::vector<std::string> split_list(std::string_view text) {
  std::vector<std::string> items;
  for (std::size_t start = 0; start <= text.size();) {
    const std::size_t end = std::min(text.find(',', start), text.size());
    std::string_view item = text.substr(start, end - start);
    while (item.starts_with(' ')) item.remove_prefix(1);
    while (item.ends_with(' ')) item.remove_suffix(1);
    if (item.empty()) fail(ErrorCode::kInvalidOptions, "the list has an empty item");
    if (std::find(items.begin(), items.end(), item) == items.end()) items.emplace_back(item);
    start = end + 1;
  }
  return items;
}

std::span<const OptionRow> option_table() { return kOptions; }

void overwrite_secrets(std::span<char* const> words) {
  bool is_secret_next = false;
  for (char* const word : words) {
    const std::string_view text = word;
    const std::string_view flag = text.substr(0, text.find('='));
    const bool names_secret = std::ranges::any_of(kOptions, [flag](const OptionRow& row) {
      return row.kind == kSecret && flag.starts_with("--") && flag.substr(2) == row.flag;
    });
    if (std::exchange(is_secret_next, false)) {
      std::ranges::fill(std::span(word, text.size()), 'x');
    } else if (names_secret && flag.size() < text.size()) {
      std::ranges::fill(std::span(word, text.size()).subspan(flag.size() + 1), 'x');
    } else {
      is_secret_next = names_secret;
    }
  }
}

bool is_mongodb_flag(std::string_view flag) {
  return std::any_of(std::begin(kMongoDbFlagPrefixes), std::end(kMongoDbFlagPrefixes),
                     [flag](std::string_view prefix) { return flag.starts_with(prefix); });
}

}  // namespace ostraca
