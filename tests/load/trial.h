#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "tests/load/verdict.h"
#include "tests/load/work.h"
#include "tests/support/deployment.h"

namespace ostraca::test {

enum class Shape {
  kAlone,       // One member.
  kRouted,      // A router, a config server and one member.
  kReplicated,  // Three members.
};

// One run of a case: its servers, and a bystander who makes small reads and writes throughout.
class Trial : public Verdict {
 public:
  Trial(Shape shape, int memory_mebibytes, bool is_small);

  int size(int full, int small) const { return is_small_ ? small : full; }
  bool is_small() const { return is_small_; }
  int memory_mebibytes() const { return memory_mebibytes_; }

  Deployment& deployment() { return *deployment_; }
  Server& entrance() { return *entrance_; }  // The router, or the primary.
  Server& primary() { return *primary_; }
  const Pool& pool() const { return pool_; }
  Client& client() { return client_; }
  Collection collection(const std::string& name) { return client_.collection(kDatabase, name); }
  double cpu_taken(FunctionRef<void()> work);  // Seconds, of all the servers.

  // Once the load has ended: judges the peak of memory, what the bystander met, and whether the
  // servers come back to how they began. They may keep `kept_mebibytes` for what the case has made.
  void judge(double kept_mebibytes = 0);

 private:
  struct Start {
    Server* server;
    std::string name;
    double memory;
    double descriptors;
  };

  void judge_bystander();
  void judge_recovery(std::string_view what, FunctionRef<double()> gauge, double limit);
  double measure_latency();

  int memory_mebibytes_;
  bool is_small_;
  Server* entrance_ = nullptr;
  Server* primary_ = nullptr;
  std::unique_ptr<Deployment> deployment_;
  Pool pool_;
  Client client_;
  double first_latency_ = 0;
  std::vector<Start> starts_;
  std::optional<Pacer> bystander_;
  Clock::time_point recovered_by_;
};

// The cases.
void many_connections(Trial& trial);
void blocked_writers(Trial& trial);
void deaf_sockets(Trial& trial);
void idle_cursors(Trial& trial);
void write_flood(Trial& trial);
void many_collections(Trial& trial);
void endless_queue(Trial& trial);
void large_data(Trial& trial);
void many_series(Trial& trial);

}  // namespace ostraca::test
