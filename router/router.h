#pragma once

#include <memory>

#include "server/server.h"

namespace ostraca::router {

class RouterNode;

// A running router. It listens from construction on, whether or not the config servers answer.
class Router {
 public:
  explicit Router(const Options& options);
  ~Router();

 private:
  Server server_;
  std::unique_ptr<RouterNode> node_;
};

}  // namespace ostraca::router
