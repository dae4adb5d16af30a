#pragma once

#include "server/net/socket.h"

namespace ostraca {

class Server;

// Serves an accepted connection in the current fiber until it ends. A client's commands run one
// after another; once another node has sent _multiplex, each runs in a fiber of its own.
void converse(Server& server, net::Socket socket, std::int64_t connection_id);

}  // namespace ostraca
