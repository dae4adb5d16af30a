#pragma once

#include <string>

#include "server/net/socket.h"
#include "shard/replication/log_outline.h"

// Copies a checkpoint's folder over a socket, in checksummed pieces. For fibers; the disk is used
// off the loop. Failures throw Error.
namespace ostraca::replication {

void send_checkpoint(net::Socket& socket, const std::string& directory, const LogBase& base);
// Creates `directory`, and returns once all of it is durable.
LogBase receive_checkpoint(net::Socket& socket, const std::string& directory);

}  // namespace ostraca::replication
