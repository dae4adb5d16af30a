#pragma once

#include <optional>

#include "server/http/message.h"
#include "server/net/socket.h"

namespace ostraca {
class Server;
}

namespace ostraca::http {

// HTTP's Basic login, as a user who may monitor. Gives the refusal, if there is one. It may
// suspend.
std::optional<Response> check_login(Server& server, const Request& request,
                                    const net::Socket& socket);

}  // namespace ostraca::http
