#pragma once

#include "server/commands/command.h"

namespace ostraca {

class Server;

Document run_server_status(Server& server, Context& context, const Arguments& args);

}  // namespace ostraca
