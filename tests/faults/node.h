#pragma once

#include <string>

#include "tests/faults/disk/simulated_disk.h"
#include "tests/faults/network.h"
#include "tests/faults/preload/control.h"
#include "tests/faults/run.h"
#include "tests/support/server.h"

namespace ostraca::test {

// One server of a fault run, on the run's network, with a clock and a disk of its own.
// Threading: the main thread's.
class Node {
 public:
  // Starts it without waiting. `program` is one of those built beside this one.
  Node(std::string name, int number, const std::string& program, Role role, const Flags& flags,
       Network& network);
  ~Node();

  const std::string& name() const { return name_; }
  int number() const { return control_->node; }
  std::string address() const { return server_.address(); }
  bool responsive() { return server_.responsive(); }
  // Its reply, or nothing if it refuses or is silent for a second or two.
  std::optional<Document> ask(DocumentView command);

  void kill();
  void stop();
  void freeze();
  void wipe();  // Kills it and empties its folder.
  void lose_power(std::uint64_t seed);
  void fill_disk() { disk_.set_full(true); }
  void stall_disk() { disk_.stall(std::chrono::hours(1)); }
  void fail_next_sync();  // Which may end it.
  // In one of the files whose path contains `name`. Gives that path, if there is one.
  std::string flip_bit(std::uint64_t seed, const char* name) { return disk_.flip_bit(seed, name); }
  void set_clock_offset(std::chrono::seconds offset);

  // Mends its disk, and thaws or starts it without waiting. Throws if it has ended for no reason of
  // ours.
  void revive();
  void wait_until_listening() { server_.wait_until_listening(); }
  void save_log(const std::string& folder) const;

 private:
  void require_no_crash();
  void mend_disk();

  std::string name_;
  TemporaryFolder folder_;
  Control* control_;
  SimulatedDisk disk_{folder_.path() + "/disk"};
  Server server_;
  bool meant_to_run_ = true;
  bool has_failing_disk_ = false;
};

}  // namespace ostraca::test
