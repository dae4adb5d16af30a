#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "server/net/socket.h"

namespace ostraca::deploy {

// mongodb://[user[:password]@]host[:port][,...][/[database][?option=value&...]]
struct Uri {
  std::vector<net::Address> hosts;  // Never empty.
  std::string database;             // May be empty.
  std::string replica_set;          // If not empty, only its members will do.
  bool direct = false;              // The one host is used, whatever its role.

  std::string user;  // Empty for no login.
  std::optional<std::string> password;
  std::string auth_source;     // The option, or else the database, or else admin.
  std::string auth_mechanism;  // May be empty.

  bool tls = false;
  std::string tls_ca_file;
  std::string tls_certificate_key_file;

  // Throws Error(InvalidOptions), also for an option that would have no effect. The message never
  // quotes the user or the password.
  static Uri parse(std::string_view text);
  // Only the hosts, so it is safe to print.
  std::string to_string() const;
};

// For a message that may quote a URI which was given in the wrong place.
std::string hide_passwords(std::string_view text);

}  // namespace ostraca::deploy
