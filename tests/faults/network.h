#pragma once

#include <chrono>
#include <memory>

namespace ostraca::test {

// The wires between the servers of one run: a relay on loopback that all their connections to each
// other pass through (preload/control.h). Clients do not use it. Thread-safe.
//
// A cut link holds its bytes, as TCP would, so a request can arrive long after its sender gave up.
class Network {
 public:
  Network();
  ~Network();

  int port() const;
  // The relay connects to no other ports than these.
  void add_node(int node, int port);

  // Each affects the bytes that flow from one node to the other, whichever of them called.
  void cut(int from, int to);
  void delay(int from, int to, std::chrono::milliseconds most);

  void heal();
  // Ends a node's connections at once, and loses what is on its way.
  void reset_connections(int node);

 private:
  class Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace ostraca::test
