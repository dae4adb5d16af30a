#pragma once

#include <memory>

#include "server/clock.h"
#include "server/commands/node.h"
#include "server/process/options.h"

namespace ostraca {

namespace auth {
class AccessControl;
}  // namespace auth
namespace http {
class Service;
}  // namespace http
namespace query {
class Machine;
}  // namespace query

class CursorTable;
class Parameters;
class SessionTable;
struct Counters;
struct Monitoring;
struct NodeMemory;
class Topology;

// What every server process has: request loops, listeners, and the table of commands, which starts
// with those that routers and shards share. Thread-safe once started.
//
// A program builds its Server first and its Node second, adds its own commands, and calls start().
// To shut down it calls stop(), then destroys the Node, then the Server.
class Server {
 public:
  explicit Server(const Options& options);
  ~Server();

  // Listens. Throws Error.
  void start(Node& node);
  // Stops listening, interrupts the running commands and waits for them, and closes the cursors.
  // The loops go on running for background tasks.
  void stop();

  // Runs a command of this process's own, in the current fiber, and returns the reply with its
  // "ok". The command needs $db.
  Document run(DocumentView command);

  const Options& options() const;
  Node& node();
  ClusterClock& clock();
  CommandTable& commands();
  auth::AccessControl& access_control();
  CursorTable& cursors();
  SessionTable& sessions();
  Parameters& parameters();
  const query::Machine& machine() const;
  NodeMemory& memory();
  Counters& counters();
  Monitoring& monitoring();
  http::Service& http();
  Topology& topology();
  net::Loop& background_loop();  // One of the request loops.

 private:
  struct Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace ostraca
