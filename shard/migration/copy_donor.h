#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <utility>

#include "shard/migration/copy_messages.h"
#include "shard/transaction/engine.h"

namespace ostraca::shard {

// The shares that recipients are pulling from this shard. They live in memory, so after a step-down
// those copies begin anew. Thread-safe.
class CopyDonor {
 public:
  explicit CopyDonor(Engine& engine) : engine_(engine) {}

  Document serve(const PullCopy& request);
  void discard(const DiscardCopies& request);

  // The primary duty: forgets them all at its end.
  void run();

 private:
  class Source;

  Document open(const PullCopy& request);
  std::shared_ptr<Source> find(const PullCopy& request);

  Engine& engine_;
  std::mutex mutex_;
  std::map<std::pair<Namespace, std::string>, std::shared_ptr<Source>> sources_;  // By recipient.
};

}  // namespace ostraca::shard
