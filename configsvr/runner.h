#pragma once

#include <memory>

#include "configsvr/name_locks.h"
#include "configsvr/operation.h"

namespace ostraca::configsvr {

// Takes operations through their steps, one at a time for each name. Thread-safe.
//
//   Runner::Turn turn = runner.wait_turn(ns.full());
//   ...look at the catalog and at shards, and refuse or plan...
//   runner.run(std::move(turn), kDrop, details);
class Runner {
  struct Reign;
  struct Job;

 public:
  // A lock on a name. Once it is held, every earlier operation on the name has been published.
  class Turn {
    friend class Runner;
    std::shared_ptr<Job> job_;
  };

  // The kinds must outlive the runner.
  Runner(Cluster& cluster, std::span<const OperationKind* const> kinds)
      : cluster_(cluster), kinds_(kinds) {}

  Cluster& cluster() { return cluster_; }

  // These throw Error(NotWritablePrimary). With `shards`, a turn is for only their parts of a
  // collection.
  Turn wait_turn(std::string_view name, std::vector<std::string> shards = {});
  std::optional<Turn> try_turn(net::Duration patience, std::string_view name,
                               std::vector<std::string> shards = {});
  // For the turns on databases and collections that have been asked for. False if they outlast it.
  bool wait_for_earlier_changes(net::Duration patience);
  void wait_until_open() { await_reign(); }  // Until the catalog's tables exist.

  // Waits until the operation has been published, and gives what it prepared or throws why that
  // failed. It also throws if publishing is held up; the operation goes on regardless.
  Document run(Turn turn, const OperationKind& kind, Document details);

  // The primary duty: sets up the catalog, takes up unfinished operations, and admits new ones.
  void lead();

 private:
  std::shared_ptr<Reign> await_reign();
  std::optional<Turn> take_turn(net::Deadline deadline, std::string_view name,
                                std::vector<std::string> shards);
  void resume(const std::shared_ptr<Reign>& reign);
  void drive(Job& job);
  void prepare(Job& job);
  void commit(Operation& operation);

  Cluster& cluster_;
  std::span<const OperationKind* const> kinds_;
  // Operations that share a collection each rewrite its entry, so they commit one at a time.
  net::Mutex shared_commits_;
  std::mutex mutex_;
  net::Condition crowned_;
  std::shared_ptr<Reign> reign_;  // Null unless lead() is ready.
};

}  // namespace ostraca::configsvr
