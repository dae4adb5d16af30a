#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <string>

#include "configsvr/catalog.h"
#include "server/net/sync.h"

namespace ostraca::configsvr {

// A collection's chunks, by the keys at which they begin.
using ChunkList = std::map<std::string, ChunkEntry, std::less<>>;

// Keeps the long lists of chunks in memory, so that a move reads only what has changed of them.
// Thread-safe.
class ChunkLists {
 public:
  // The list is at least as new as the view. `use` must not come back here.
  void visit(const CatalogView& view, const CollectionEntry& collection,
             FunctionRef<void(const ChunkList&)> use);
  void forget_dropped(const CatalogView& view);

 private:
  struct Kept {
    net::Mutex mutex;
    Namespace ns;
    Document key;
    ClusterTime lastmod;
    ChunkList chunks;
  };

  std::mutex mutex_;
  std::map<Uuid, std::shared_ptr<Kept>> kept_;
};

}  // namespace ostraca::configsvr
