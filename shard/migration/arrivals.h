#pragma once

#include <cstdint>
#include <list>
#include <mutex>
#include <vector>

#include "shard/migration/messages.h"

namespace ostraca::shard {

// Counts the ranges that move to this shard, for monitoring. Thread-safe.
class Arrivals {
  struct Progress {
    Namespace ns;
    std::int64_t documents = 0;
    std::int64_t bytes = 0;
    bool cloned = false;  // It has the donor's first snapshot.
  };

 public:
  // One range, listed while this lives. It counts as failed unless its last batch is added.
  class Arrival {
   public:
    Arrival(Arrivals& arrivals, const Namespace& ns);
    ~Arrival();
    Arrival(const Arrival&) = delete;
    Arrival& operator=(const Arrival&) = delete;

    void add(const PullRange::Reply& batch);

   private:
    Arrivals& arrivals_;
    std::list<Progress>::iterator progress_;
    bool complete_ = false;
  };

  std::vector<Document> report() const;  // Rows of $currentOp.
  Document statistics() const;           // serverStatus's shardingStatistics.

 private:
  mutable std::mutex mutex_;
  std::list<Progress> under_way_;
  std::int64_t received_ = 0;
  std::int64_t failed_ = 0;
  std::int64_t documents_ = 0;
  std::int64_t bytes_ = 0;
};

}  // namespace ostraca::shard
