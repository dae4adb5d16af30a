#pragma once

#include <unistd.h>

#include <filesystem>
#include <optional>

#include "server/clock.h"
#include "shard/replication/replica.h"
#include "shard/transaction/writer.h"

namespace ostraca::test {

// A real engine and a one-member replica set in a temporary folder, for use from plain threads.
class LoneEngine {
 public:
  LoneEngine() {
    folder_ = (std::filesystem::temp_directory_path() / "ostraca-unit-XXXXXX").string();
    INVARIANT(mkdtemp(folder_.data()) != nullptr);
    open();
  }
  ~LoneEngine() {
    close(false);
    std::filesystem::remove_all(folder_);
  }

  shard::Engine& engine() { return *engine_; }

  // Runs one step, and waits until readers see it.
  void write(FunctionRef<void(shard::Writer&)> step) {
    Stamp stamp;
    shard::Writer writer(*engine_, stamp);
    writer.run([&] { step(writer); });
    engine_->wait(stamp);
  }

  // Without the flush, the store loses what it had in memory, as in a crash.
  void restart(bool flush) {
    close(flush);
    open();
  }

 private:
  void open() {
    engine_.emplace(folder_ + "/store", std::size_t{32} << 20, clock_.emplace());
    replica_.emplace(
        replication::ReplicaOptions{
            .directory = folder_ + "/log", .address = {"127.0.0.1", 1}, .on_change = [] {}},
        engine_->state_machine());
    engine_->attach(*replica_);
    replica_->start();
  }

  void close(bool flush) {
    replica_->stop();
    if (flush) engine_->close();
    replica_.reset();
    engine_.reset();
  }

  std::string folder_;
  std::optional<ClusterClock> clock_;
  std::optional<shard::Engine> engine_;
  std::optional<replication::Replica> replica_;
};

}  // namespace ostraca::test
