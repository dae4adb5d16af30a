#pragma once

#include "server/net/socket.h"

namespace ostraca {

class Server;

// Past --maxConns only other nodes are served, so that clients cannot break a cluster apart.
enum class Welcome { kAnyone, kNodes };

// Serves an accepted connection in the current fiber until it ends. A client's commands run one
// after another; once another node has sent _multiplex, each runs in a fiber of its own.
void converse(Server& server, net::Socket socket, std::int64_t connection_id, Welcome welcome);

}  // namespace ostraca
