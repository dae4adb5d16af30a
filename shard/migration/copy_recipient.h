#pragma once

#include <map>
#include <mutex>
#include <vector>

#include "server/cluster/shard_registry.h"
#include "shard/migration/copy_messages.h"
#include "shard/transaction/engine.h"

namespace ostraca::shard {

// Builds this shard's copies. Between two steps it keeps nothing but a tally, so a new primary can
// take the next. Thread-safe.
class CopyRecipient {
 public:
  // It follows the donors' replica sets on `loop`.
  CopyRecipient(Engine& engine, net::Loop& loop) : engine_(engine), donors_(engine.clock(), loop) {}

  CopyCollection::Reply serve(const CopyCollection& request);
  void discard(const DiscardCopies& request);
  std::vector<Document> report();  // For $currentOp.

  // The primary duty: forgets the tallies at its end.
  void run();

 private:
  struct Progress {
    Uuid uuid;
    Document command;
    net::Deadline began;
    std::int64_t expected = 0;  // Documents.
    std::int64_t applied = 0;   // Changes since the cloning.
    bool cloned = false;
  };

  void note(const CopyCollection& request, FunctionRef<void(Progress&)> change);

  Engine& engine_;
  cluster::ShardRegistry donors_;
  std::mutex mutex_;
  std::map<Namespace, Progress> progress_;
};

}  // namespace ostraca::shard
