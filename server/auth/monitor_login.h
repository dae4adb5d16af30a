#pragma once

#include <string_view>

namespace ostraca {
class Server;
}

namespace ostraca::auth {

enum class MonitorVerdict { kAllowed, kWrongCredentials, kLacksPrivilege };

struct MonitorLogin {
  std::string_view user;  // A user of the admin database, or else "database.user".
  std::string_view password;
  // The connection's two ends, as net::Socket names them, for authenticationRestrictions.
  std::string_view peer;
  std::string_view local_address;
};

// For a login that shows its password, as HTTP's does. To monitor is to hold the cluster actions
// serverStatus, inprog, listShards and replSetGetStatus, as the role clusterMonitor does. Without
// access control everyone may. Call it from a fiber, at every request: repeating a login is cheap.
// Throws Error if the users cannot be read.
MonitorVerdict check_monitor_login(Server& server, const MonitorLogin& login);

}  // namespace ostraca::auth
