#pragma once

namespace ostraca {

class Server;

// What every server has on its HTTP port: /metrics and the health checks.
void add_monitoring_pages(Server& server);

}  // namespace ostraca
