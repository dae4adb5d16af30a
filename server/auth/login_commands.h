#pragma once

#include "server/commands/command.h"

namespace ostraca {
class Server;
}

namespace ostraca::auth {

void add_login_commands(Server& server);

// Answers the saslSupportedMechs and speculativeAuthenticate of a hello.
void add_to_hello(Builder& reply, Context& context, const Arguments& hello);

}  // namespace ostraca::auth
