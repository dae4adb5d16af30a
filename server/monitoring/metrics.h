#pragma once

#include <string>

namespace ostraca {

class Server;

// The body of /metrics. It asks no other node.
std::string describe_metrics(Server& server);

}  // namespace ostraca
