#include "tests/load/trial.h"

#include <utility>

namespace ostraca::test {
namespace {

using namespace std::chrono_literals;

constexpr double kBystanderStepsPerSecond = 20;
// It queues behind a burst's real work, which on a shared machine takes seconds.
constexpr double kLongestWaitMilliseconds = 20'000;
constexpr int kLatencySamples = 50;
constexpr auto kRecoveryTime = 30s;

// Pooled fibers, threads and buffers stay, and so do the pages of code that has run.
constexpr Tolerance kMemoryTolerance{1, 48};
// The driver's idle connections, and those between nodes, which open on demand.
constexpr Tolerance kDescriptorTolerance{1, 24};
constexpr Tolerance kLatencyTolerance{3, 0.5};

std::unique_ptr<Deployment> deploy(Shape shape, const Programs& programs, Server*& entrance,
                                   Server*& primary) {
  if (shape == Shape::kAlone) {
    auto single = std::make_unique<Single>(programs);
    entrance = primary = &single->server();
    return single;
  }
  if (shape == Shape::kReplicated) {
    auto set = std::make_unique<ReplicaSet>(ReplicaSet::Options{}, programs);
    entrance = primary = &set->primary();
    return set;
  }
  auto cluster = std::make_unique<Cluster>(Cluster::Shape{.shards = 1}, programs);
  entrance = &cluster->router();
  primary = &cluster->shard(0).primary();
  return cluster;
}

}  // namespace

Trial::Trial(Shape shape, int memory_mebibytes, bool is_small)
    : memory_mebibytes_(memory_mebibytes),
      is_small_(is_small),
      deployment_(deploy(shape, small_programs(memory_mebibytes), entrance_, primary_)),
      pool_(deployment_->uri()),
      client_(pool_),
      first_latency_(measure_latency()) {
  for (Server* server : deployment_->servers()) {
    std::string name = shape == Shape::kRouted ? "config server" : "secondary";
    if (server == entrance_) name = "router";
    if (server == primary_) name = "primary";
    starts_.push_back({server, name, memory_beside_caches(*server), passing_descriptors(*server)});
  }
  bystander_.emplace(pool_, "The bystander", kBystanderStepsPerSecond, stand_by);
}

double Trial::cpu_taken(FunctionRef<void()> work) {
  const double before = cpu_seconds(deployment_->servers());
  work();
  return cpu_seconds(deployment_->servers()) - before;
}

void Trial::judge(double kept_mebibytes) {
  judge_bystander();
  recovered_by_ = Clock::now() + kRecoveryTime;
  for (const Start& start : starts_) {
    Server& server = *start.server;
    at_most(start.name + ": peak MiB", peak_memory(server), memory_mebibytes_);
    judge_recovery(
        start.name + ": MiB beside caches afterwards", [&] { return memory_beside_caches(server); },
        kMemoryTolerance.above(start.memory) + kept_mebibytes);
    judge_recovery(
        start.name + ": descriptors afterwards", [&] { return passing_descriptors(server); },
        kDescriptorTolerance.above(start.descriptors));
  }
  recovered_by_ = Clock::now() + kRecoveryTime;
  judge_recovery(
      "write and read afterwards, ms", [this] { return measure_latency(); },
      kLatencyTolerance.above(first_latency_));
}

void Trial::judge_bystander() {
  const Pacer::Tally tally = bystander_->take_tally();
  bystander_.reset();
  show("bystander: median ms", quantile(tally.milliseconds, 0.5));
  at_most("bystander: longest ms", quantile(tally.milliseconds, 1), kLongestWaitMilliseconds);
  at_most("bystander: failures", tally.failures + (tally.milliseconds.empty() ? 1 : 0), 0);
}

void Trial::judge_recovery(std::string_view what, FunctionRef<double()> gauge, double limit) {
  double figure = gauge();
  for (; figure > limit && Clock::now() < recovered_by_; figure = gauge()) {
    std::this_thread::sleep_for(200ms);
  }
  at_most(what, figure, limit);
}

double Trial::measure_latency() {
  std::vector<double> milliseconds;
  for (int round = 0; round < kLatencySamples; ++round) {
    milliseconds.push_back(1000 * seconds_taken([&] { stand_by(client_, round); }));
  }
  return quantile(std::move(milliseconds), 0.25);
}

}  // namespace ostraca::test
