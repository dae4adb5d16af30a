#pragma once

#include <map>
#include <string>

#include "deploy/backup/contents.h"
#include "deploy/client/client.h"

namespace ostraca::deploy {

// Gives an empty cluster a backup's placement, with the commands that an administrator would use.
// It comes before the documents, so that each is written once, where it is to stay.
class Placer {
 public:
  // Stops the balancer. A shard stands in for the backup's of the same name if there is one for
  // each, and otherwise they are paired in order, round and round.
  Placer(Client& router, const Contents& contents);

  std::string describe_changed_shards() const;  // Empty if each has its namesake.
  void create_databases();
  // For a collection that exists and is empty; one that has no placement of its own is left alone.
  void place(Client& router, const SavedCollection& collection) const;
  // The pattern of the collection's shard key, or nothing.
  DocumentView shard_key(const Namespace& name) const;
  void create_zones();
  void restore_balancer();  // Its settings, and with them whether it runs.

 private:
  const std::string& stand_in(const std::string& shard) const;
  void cut_chunks(Client& router, const cluster::CollectionEntry& entry) const;

  Client& router_;
  const Contents& contents_;
  std::map<std::string, std::string> stand_ins_;
  std::map<std::string, std::string, std::less<>> primaries_;  // The target's, by database.
  std::map<std::string, DocumentView, std::less<>> tracked_;   // From config.collections.
  std::map<Uuid, std::vector<cluster::ChunkEntry>> chunks_;
};

}  // namespace ostraca::deploy
