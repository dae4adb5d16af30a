#include "server/http/login.h"

#include <string>

#include "proto/namespace.h"
#include "proto/validate.h"
#include "server/auth/monitor_login.h"
#include "server/log.h"
#include "server/query/expression/text_encoding.h"
#include "server/server.h"

namespace ostraca::http {
namespace {

constexpr std::string_view kScheme = "basic ";

struct Credentials {
  std::string user;
  std::string password;
};

std::optional<Credentials> parse_credentials(std::string_view header) {
  if (fold_case(header.substr(0, kScheme.size())) != kScheme) return std::nullopt;
  const std::optional<std::string> pair = query::from_base64(header.substr(kScheme.size()));
  if (!pair || !is_valid_utf8(*pair) || pair->find('\0') != std::string::npos) return std::nullopt;
  const std::size_t colon = pair->find(':');
  if (colon == std::string::npos) return std::nullopt;
  return Credentials{pair->substr(0, colon), pair->substr(colon + 1)};
}

Response challenge() {
  return Response::text(Status::kUnauthorized, "Log in as a user with the role clusterMonitor.");
}

}  // namespace

std::optional<Response> check_login(Server& server, const Request& request,
                                    const net::Socket& socket) {
  if (!server.options().access_control) return std::nullopt;
  const std::optional<Credentials> given = parse_credentials(request.authorization);
  if (!given) return challenge();
  try {
    const auth::MonitorVerdict verdict = auth::check_monitor_login(
        server, {given->user, given->password, socket.peer_name(), socket.local_name()});
    if (verdict == auth::MonitorVerdict::kAllowed) return std::nullopt;
    if (verdict == auth::MonitorVerdict::kWrongCredentials) return challenge();
    return Response::text(Status::kForbidden, "This user lacks the role clusterMonitor.");
  } catch (const Error& error) {
    // The reason would tell a stranger the names of the config servers.
    log::warning("An HTTP login could not be checked: {}", error.what());
    return Response::text(Status::kUnavailable, "The login cannot be checked now.");
  }
}

}  // namespace ostraca::http
