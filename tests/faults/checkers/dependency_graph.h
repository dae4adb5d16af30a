#pragma once

#include <cstddef>
#include <vector>

namespace ostraca::test {

// What must have happened before what, if transactions had snapshot isolation.
//
// A transaction is two events, its snapshot and then its commit. One that reads or overwrites
// another's write takes its snapshot after that one's commit; one that misses a write takes it
// before. So the events have a cycle exactly if the transactions have one in which no two
// anti-dependencies are adjacent, which is what snapshot isolation forbids.
class DependencyGraph {
 public:
  enum class Kind { kWriteWrite, kWriteRead, kReadWrite, kRealTime };

  struct Dependency {
    std::size_t from = 0;
    std::size_t to = 0;
    Kind kind = Kind::kWriteWrite;
    int key = 0;
  };

  explicit DependencyGraph(std::size_t transactions);

  void add(const Dependency& dependency);
  // A short forbidden cycle, in order, or nothing.
  std::vector<Dependency> find_cycle() const;

 private:
  static constexpr std::size_t kNone = -1;

  struct Edge {
    std::size_t earlier = 0;         // An event.
    std::size_t dependency = kNone;  // None from a snapshot to its own commit.
  };

  std::size_t find_event_on_cycle() const;

  std::vector<Dependency> dependencies_;
  std::vector<std::vector<Edge>> edges_;  // By their later event.
};

}  // namespace ostraca::test
