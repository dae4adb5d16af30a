#pragma once

#include <deque>
#include <string>
#include <vector>

#include "tests/faults/node.h"

namespace ostraca::test {

struct Set {
  // One that says it is primary, or null.
  Node* find_primary() const;
  // The member document that has every node as a voter.
  Document full_config() const;
  std::string connection_string() const;

  std::string name;
  bool is_config = false;
  std::vector<Node*> nodes;
  // A second wipe, or a wipe in a set that has shrunk, could take its majority for good.
  bool was_wiped = false;
  bool was_reconfigured = false;
};

// The servers of one fault run. The constructor returns when writes are possible.
// Threading: the main thread's.
class Testbed {
 public:
  struct Shape {
    int routers = 0;  // None: a lone replica set.
    std::vector<int> shard_members;
    std::string shard_program = "ostraca-shard";
    Flags member_flags;
  };

  explicit Testbed(const Shape& shape);

  Network& network() { return network_; }
  std::deque<Node>& nodes() { return nodes_; }
  std::deque<Set>& sets() { return sets_; }  // The shards, and then the config servers.
  const std::vector<Node*>& routers() const { return routers_; }
  Addresses addresses() const;
  // For clients that should outwait any fault.
  std::string patient_uri() const;

  // Ends every fault but those of clocks and membership, without waiting.
  void heal();
  // Heals, and waits until every node is a voter of its set again, and up to date.
  void restore();
  void save_logs(const std::string& folder) const;

 private:
  Node& add_node(std::string name, const std::string& program, Role role, Flags flags);
  void add_set(const std::string& name, int members, const std::string& program, Role role,
               Flags flags);
  std::string uri(std::string_view options) const;

  Network network_;
  std::deque<Node> nodes_;
  std::deque<Set> sets_;
  std::vector<Node*> routers_;
};

// Asks the set's primary for the member document with these top-level fields replaced.
bool reconfigure(const Set& set, DocumentView changes);

}  // namespace ostraca::test
