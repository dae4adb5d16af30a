#pragma once

// The commands that routers and shards share; each family has its file.
namespace ostraca {

class Server;

void add_connection_commands(Server& server);
void add_process_commands(Server& server);
void add_parameter_commands(Server& server);
void add_monitoring_commands(Server& server);
void add_session_commands(Server& server);
void add_test_commands(Server& server);
void add_read_commands(Server& server);
void add_write_commands(Server& server);
void add_catalog_commands(Server& server);

}  // namespace ostraca
