#pragma once

#include <optional>
#include <string>
#include <vector>

#include "server/net/socket.h"
#include "server/process/options.h"

namespace ostraca::deploy {

// One process of a cluster.
struct Node {
  std::string name;
  Program program;
  std::string set;  // Empty for the router.
  net::Address address;
  std::string folder;

  std::string log_path() const { return folder + "/server.log"; }
};

struct ReplicaSet {
  std::string name;
  std::vector<Node> members;

  // NAME/host:port,...
  std::string connection_string() const;
};

// A cluster on this machine, as recorded in its folder. Names and ports follow from the numbers.
struct Layout {
  std::string folder;  // Absolute.
  int port = 27017;    // The router's. The config servers take the next ones, and then the shards.
  int shards = 2;
  int members = 3;
  // How many shards have been initiated and added; with the first come the config servers. After
  // that they are the user's to change.
  int assembled = 0;
  int http_port = 0;  // The router's; 0 for none.

  // Empty if the folder records no cluster.
  static std::optional<Layout> load(const std::string& folder);
  // The same, throwing in that case.
  static Layout require(const std::string& folder);
  void save() const;
  // Throws Error(InvalidOptions) if a number is out of range.
  void validate() const;

  Node router() const;
  ReplicaSet config_set() const;
  std::vector<ReplicaSet> shard_sets() const;
  std::vector<ReplicaSet> sets() const;  // The config servers, then the shards.
  std::vector<Node> nodes() const;       // In the order of their ports.
  // A file that exists while a restore has yet to finish.
  std::string restore_mark() const { return folder + "/restore.unfinished"; }
  std::string uri() const;
  std::string dashboard_url() const;
};

}  // namespace ostraca::deploy
