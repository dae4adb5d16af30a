#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "tests/support/client.h"
#include "tests/support/machine.h"
#include "tests/support/process.h"

namespace ostraca::test {

using Flags = std::vector<std::string>;

// Whose servers to run.
struct Programs {
  // Ostraca's; or MongoDB's if OSTRACA_TEST_MONGODB names their folder, to check a test itself.
  static Programs under_test();
  static Programs ostraca();
  static Programs mongodb(const std::string& folder);  // It holds mongod and mongos.

  // Each is a program's path and first flags. Tests may add more.
  Flags shard;
  Flags configsvr;
  Flags router;
  bool is_mongodb = false;
  // If set, it is called for each new server, and gives more flags for that one.
  std::function<Flags()> flags_of_next;
  std::string client_options;  // For every URI that leads to them: "tls=true&...".
  std::string client_login;    // For the same: "user:password@".
};

enum class Role { kShard, kConfigServer, kRouter };

// One server with its own port and data folder, which last across restarts. It is judged as
// Process describes. Threading: start it on the main thread.
class Server {
 public:
  // Starts it without waiting, so that several can start together.
  Server(const Programs& programs, Role role, const Flags& flags = {});
  ~Server();

  int port() const { return port_.first(); }
  std::string address() const;  // "127.0.0.1:port"
  std::string uri() const;
  std::string data_folder() const { return folder_.path() + "/data"; }
  const Flags& command() const { return command_; }
  Client client() const { return Client::direct(client_login_ + address(), client_options_); }
  Process& process() { return process_.value(); }  // Not after stop() or kill().
  bool running() { return process_ && process_->running(); }
  bool responsive() { return running() && !process_->frozen(); }

  void launch();  // Starts a stopped server without waiting.
  void wait_until_listening();
  void start();  // Both of those.
  void stop();   // A clean shutdown.
  void kill();
  void restart();  // Stops it, if it is running, and starts it.
  void freeze();
  void thaw();
  void show_log() const;

 private:
  bool is_mongodb_;
  std::string client_login_;
  std::string client_options_;
  Ports port_;
  TemporaryFolder folder_;
  Flags command_;
  std::optional<Process> process_;
};

}  // namespace ostraca::test
