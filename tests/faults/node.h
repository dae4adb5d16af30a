#pragma once

#include <string>

#include "tests/faults/network.h"
#include "tests/faults/preload/control.h"
#include "tests/faults/run.h"
#include "tests/support/server.h"

namespace ostraca::test {

// One server of a fault run, on the run's network and with a clock of its own.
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
  void set_clock_offset(std::chrono::seconds offset);

  // Thaws or starts it, without waiting. Throws if it has ended for no reason of ours.
  void revive();
  void wait_until_listening() { server_.wait_until_listening(); }
  void save_log(const std::string& folder) const;

 private:
  void require_no_crash();

  std::string name_;
  TemporaryFolder folder_;
  Control* control_;
  Server server_;
  bool meant_to_run_ = true;
};

}  // namespace ostraca::test
