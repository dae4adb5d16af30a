#pragma once

#include <functional>
#include <memory>
#include <string_view>

#include "server/http/message.h"

namespace ostraca {
class Server;
}

namespace ostraca::http {

// Who may see a page while authentication is on.
enum class Audience { kAnyone, kMonitors };

// The pages on --httpPort. All are read-only, and nothing runs between requests.
class Service {
 public:
  // It runs in a fiber, under a time limit. Error(BadValue) becomes the status 400, and any other
  // Error 503.
  using Handler = std::function<Response(const Request&)>;

  explicit Service(Server& server);
  ~Service();

  // Before start(). The path must be new.
  void add(std::string_view path, Audience audience, Handler handler);

  void start();  // Listens where the server does, if there is a port. Throws Error.
  void stop();   // Ends the connections, and waits for the handlers.

 private:
  struct Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace ostraca::http
