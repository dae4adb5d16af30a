#pragma once

#include <optional>
#include <string>

#include "tests/cluster/local_cluster.h"

namespace ostraca::test {

// A folder for `ostraca backup`.
class Backup {
 public:
  std::string folder() const { return parent_.path() + "/a backup"; }
  ClusterTime time() const;

  // Each returns what the program printed, having required its success.
  std::string take(const std::string& uri, Flags flags = {}) const;
  std::string restore_to(const std::string& uri, Flags flags = {}) const;

  // Starts a backup that chooses its time, and then copies nothing until finish(). `gate` is the
  // collection with the most documents, and `server` the one that the backup first talks to.
  void begin(const std::string& uri, const Server& server, const std::string& gate);
  Finished finish();

 private:
  TemporaryFolder parent_;
  std::optional<Process> process_;
  const Server* gated_ = nullptr;
};

// Runs commands that are written in JSON, one after the other.
void run_all(Client& client, const std::string& database,
             std::initializer_list<std::string_view> commands);

// Each collection's and view's options, indexes and documents, as text to compare. Without
// `natural_order` the documents are sorted, since shards may answer in any order.
std::string describe_data(Client client, bool natural_order);
// The same for the config database's account of databases, chunks, zones and settings.
std::string describe_placement(Client router, std::optional<ClusterTime> time = {});

}  // namespace ostraca::test
