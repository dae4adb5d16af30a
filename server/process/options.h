#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "proto/document.h"
#include "server/log.h"
#include "server/net/tls_settings.h"

namespace ostraca {

enum class Program { kShard, kConfigServer, kRouter };

// The executable's name, such as "ostraca-shard".
std::string_view program_name(Program program);

// How nodes log in to each other. The middle two accept both ways, for a rolling change.
enum class ClusterAuthMode { kNone, kKeyFile, kSendKeyFile, kSendX509, kX509 };

struct ParameterSetting {
  std::string name;
  std::string value;
  bool operator==(const ParameterSetting&) const = default;
};

// What the command line and the configuration file ask for, with every default filled in.
struct Options {
  Program program = Program::kShard;

  std::uint16_t port = 0;
  std::vector<std::string> bind_hosts;   // Never empty: one listener for each.
  std::size_t max_connections = 20'000;  // Each has a fiber, whose stack takes two mappings.
  std::vector<std::string> compressors;  // Names that wire::find_compressor() knows; may be empty.
  net::TlsSettings tls;
  std::vector<std::string> unix_sockets;  // Paths: one more listener for each.
  std::string unix_socket_prefix;         // The folder of the one that is named after the port.
  unsigned unix_socket_permissions = 0700;

  std::uint16_t http_port = 0;          // For metrics, health and the dashboard. 0 for none.
  std::vector<std::string> http_hosts;  // Further names that a Host header may give.

  bool access_control = false;  // --auth, or either of the next two.
  std::string key_file;
  ClusterAuthMode cluster_auth_mode = ClusterAuthMode::kNone;
  bool no_auth = false;  // --noauth: the operator insists on an open server.

  std::string db_path;                    // Empty for the router.
  std::uint64_t memory_bytes = 0;         // All that a node may use for caches and write buffers.
  std::uint64_t log_retention_bytes = 0;  // How much applied log is kept for members that lag.

  std::string replica_set;    // Empty without --replSet.
  bool shard_server = false;  // --shardsvr
  // The router's --configdb: the set's name and its "host:port" seeds, which Address::parse takes.
  std::string config_set;
  std::vector<std::string> config_hosts;

  // From --setParameter, each name once. The server's parameter table checks them.
  std::vector<ParameterSetting> parameters;

  // run_server() sees to these.
  std::string log_path;  // Empty for standard output.
  bool log_append = false;
  bool log_rotate_reopens = false;  // Rotation leaves the renaming to another program.
  log::Level log_level = log::Level::kInfo;
  bool fork = false;
  std::string pid_file_path;
  std::string notice;  // For --help and --version: print this instead of starting.

  // The "argv" and "parsed" of getCmdLineOpts.
  std::vector<std::string> arguments;
  Document parsed;
};

// The command line overrides the file that -f names. Throws Error(InvalidOptions).
Options parse_options(Program program, int argc, const char* const* argv);

}  // namespace ostraca
