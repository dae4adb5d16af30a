#include "tests/faults/checkers/dependency_graph.h"

#include <deque>
#include <utility>

namespace ostraca::test {
namespace {

std::size_t snapshot_of(std::size_t transaction) { return 2 * transaction; }
std::size_t commit_of(std::size_t transaction) { return 2 * transaction + 1; }

}  // namespace

DependencyGraph::DependencyGraph(std::size_t transactions) : edges_(2 * transactions) {
  for (std::size_t i = 0; i < transactions; ++i) edges_[commit_of(i)].push_back({snapshot_of(i)});
}

void DependencyGraph::add(const Dependency& dependency) {
  const auto [from, to, kind, key] = dependency;
  if (from == to) return;
  if (kind == Kind::kReadWrite) {
    edges_[commit_of(to)].push_back({snapshot_of(from), dependencies_.size()});
  } else {
    edges_[snapshot_of(to)].push_back({commit_of(from), dependencies_.size()});
  }
  dependencies_.push_back(dependency);
}

// Depth first, on a stack of its own, since a path may be as long as the history.
std::size_t DependencyGraph::find_event_on_cycle() const {
  std::vector<std::size_t> edges_taken(edges_.size());
  std::vector<bool> on_path(edges_.size());
  for (std::size_t root = 0; root < edges_.size(); ++root) {
    for (std::vector<std::size_t> path{root}; !path.empty();) {
      const std::size_t event = path.back();
      on_path[event] = edges_taken[event] < edges_[event].size();
      if (!on_path[event]) {
        path.pop_back();
        continue;
      }
      const std::size_t earlier = edges_[event][edges_taken[event]++].earlier;
      if (on_path[earlier]) return earlier;
      path.push_back(earlier);
    }
  }
  return kNone;
}

std::vector<DependencyGraph::Dependency> DependencyGraph::find_cycle() const {
  const std::size_t origin = find_event_on_cycle();
  if (origin == kNone) return {};
  // Breadth first, backwards: for each event, the next on a shortest way to the origin, and why.
  std::vector<std::pair<std::size_t, std::size_t>> way(edges_.size(), {kNone, kNone});
  for (std::deque<std::size_t> queue{origin}; way[origin].first == kNone; queue.pop_front()) {
    for (const Edge& edge : edges_[queue.front()]) {
      if (way[edge.earlier].first != kNone) continue;
      way[edge.earlier] = {queue.front(), edge.dependency};
      queue.push_back(edge.earlier);
    }
  }
  std::vector<Dependency> cycle;
  std::size_t event = origin;
  do {
    const auto [next, dependency] = way[event];
    if (dependency != kNone) cycle.push_back(dependencies_[dependency]);
    event = next;
  } while (event != origin);
  return cycle;
}

}  // namespace ostraca::test
