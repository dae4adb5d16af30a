#pragma once

#include "server/commands/command.h"

namespace ostraca {

class Server;

// The reply to serverStatus. `options` may leave sections out, or ask more of them.
Document describe_server(Server& server, DocumentView options);
Document run_server_status(Server& server, Context& context, const Arguments& args);

}  // namespace ostraca
