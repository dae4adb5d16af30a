#include "tests/load/soak.h"

#include <algorithm>
#include <deque>

#include "tests/support/deployment.h"

namespace ostraca::test {
namespace {

constexpr int kPeriods = 10;
constexpr std::chrono::seconds kSampleInterval{3};
// History lasts a minute and compactions come minutes apart, so a shorter run is still filling up.
constexpr std::chrono::minutes kShortestJudged{20};
// Other work on the machine spares the quickest steps most.
constexpr double kJudgedQuantile = 0.05;
constexpr double kControlStepsPerSecond = 5;
constexpr Tolerance kLatencyTolerance{2, 0.2};
constexpr Tolerance kCpuTolerance{1.5};

struct Gauge {
  std::string_view name;
  double (*read)(Server&);
  Tolerance tolerance;
};

constexpr Gauge kGauges[] = {
    {"resident MiB", resident_memory, {1.15, 4}},
    {"MiB beside caches", memory_beside_caches, {1.1, 4}},
    {"descriptors", descriptors, {1.1, 10}},
    {"disk MiB", disk_space, {1.5, 16}},
};

using Periods = std::vector<double>;

struct Group {
  std::string name;
  std::vector<Server*> servers;
  std::vector<Periods> peaks{std::size(kGauges)};  // Of the server that has most.
};

Programs soak_programs() {
  Programs programs = small_programs();
  programs.flags_of_next = [] {
    return Flags{"--setParameter", "cursorTimeoutMillis=30000",
                 "--setParameter", "localLogicalSessionTimeoutMinutes=2",
                 "--setParameter", "ttlMonitorSleepSecs=5"};
  };
  return programs;
}

class Soak {
 public:
  Soak() {
    Client client(pool_);
    client.admin(Document{{"balancerStop", 1}});
    client.admin(Document{{"enableSharding", kDatabase}, {"primaryShard", "shard0"}});
    for (const Activity& activity : soak_activities()) {
      pacers_.emplace_back(pool_, std::string(activity.name), activity.per_second,
                           activity.prepare(client, cluster_.router()));
    }
  }

  void run_period(Seconds length) {
    const double cpu_before = cpu_seconds(cluster_.servers());
    for (Group& group : groups_) {
      for (Periods& peaks : group.peaks) peaks.push_back(0);
    }
    const Clock::time_point start = Clock::now();
    while (Clock::now() - start < length) {
      std::this_thread::sleep_for(std::min<Seconds>(kSampleInterval, length));
      for (Group& group : groups_) take_sample(group);
    }
    const double cpu = cpu_seconds(cluster_.servers()) - cpu_before;
    const double steps = tally_steps();
    cpu_micros_.push_back(1e6 * cpu / steps);
    fmt::print("Period {} of {}: {:.0f} steps, {:.0f}% of a core", cpu_micros_.size(), kPeriods,
               steps, 100 * cpu / Seconds(Clock::now() - start).count());
    for (const Group& group : groups_) {
      fmt::print("; {}", group.name);
      for (const Periods& peaks : group.peaks) fmt::print(" {:.0f}", peaks.back());
    }
    fmt::print("\n");
    std::fflush(stdout);
  }

  void judge_levels(Verdict& verdict) const {
    for (std::size_t gauge = 0; gauge < std::size(kGauges); ++gauge) {
      for (const Group& group : groups_) {
        verdict.size_levels_off(fmt::format("{}: {}", group.name, kGauges[gauge].name),
                                group.peaks[gauge], kGauges[gauge].tolerance);
      }
    }
    verdict.time_levels_off("CPU of all servers for a step, us", cpu_micros_, kCpuTolerance);
    Verdict::show("any step: median, ms", usual_milliseconds_);
    Verdict::show("any step: 99th percentile, ms", slow_milliseconds_);
    Verdict::show("control: 5th percentile, ms", control_latencies_);
    const Tolerance tolerance{kLatencyTolerance.factor * slowdown(control_latencies_),
                              kLatencyTolerance.slack};
    for (std::size_t at = 0; at < latencies_.size(); ++at) {
      verdict.time_levels_off(fmt::format("{}: 5th percentile, ms", soak_activities()[at].name),
                              latencies_[at], tolerance);
    }
  }

  void judge_limits(Verdict& verdict) {
    double peak = 0;
    for (Server* server : cluster_.servers()) peak = std::max(peak, peak_memory(*server));
    verdict.at_most("peak MiB of any server", peak, kMemoryMebibytes);
    verdict.at_most("failed steps", failures_, 0);
  }

 private:
  static void take_sample(Group& group) {
    for (std::size_t gauge = 0; gauge < std::size(kGauges); ++gauge) {
      double& peak = group.peaks[gauge].back();
      for (Server* server : group.servers) peak = std::max(peak, kGauges[gauge].read(*server));
    }
  }

  double tally_steps() {
    std::vector<double> all;
    for (std::size_t at = 0; at < pacers_.size(); ++at) {
      const Pacer::Tally tally = pacers_[at].take_tally();
      all.insert(all.end(), tally.milliseconds.begin(), tally.milliseconds.end());
      failures_ += tally.failures;
      latencies_[at].push_back(quantile(tally.milliseconds, kJudgedQuantile));
    }
    control_latencies_.push_back(
        quantile(control_pacer_.take_tally().milliseconds, kJudgedQuantile));
    usual_milliseconds_.push_back(quantile(all, 0.5));
    slow_milliseconds_.push_back(quantile(all, 0.99));
    return static_cast<double>(all.size());
  }

  Cluster cluster_{{.shards = 2, .members = 3}, soak_programs()};
  std::vector<Group> groups_{{"router", {&cluster_.router()}},
                             {"config", cluster_.config().servers()},
                             {"shard0", cluster_.shard(0).servers()},
                             {"shard1", cluster_.shard(1).servers()}};
  Pool pool_{cluster_.uri()};
  std::deque<Pacer> pacers_;
  std::vector<Periods> latencies_{soak_activities().size()};
  Periods cpu_micros_;
  // These two are only shown: on a shared machine they tell of the other work.
  Periods usual_milliseconds_;
  Periods slow_milliseconds_;
  // A server of its own with next to nothing to do. What slows it too is not the soak's doing.
  Single control_{small_programs()};
  Pool control_pool_{control_.uri()};
  Pacer control_pacer_{control_pool_, "The control", kControlStepsPerSecond, stand_by};
  Periods control_latencies_;
  int failures_ = 0;
};

}  // namespace

bool soak(Seconds length) {
  Soak soak;
  fmt::print("After each name come its highest");
  for (const Gauge& gauge : kGauges) fmt::print(" ({})", gauge.name);
  fmt::print("\n");
  for (int period = 0; period < kPeriods; ++period) soak.run_period(length / kPeriods);
  Verdict levels;
  Verdict limits;
  soak.judge_levels(levels);
  soak.judge_limits(limits);
  if (length >= kShortestJudged) return levels.passed() && limits.passed();
  fmt::print("In under {} minutes only the last two lines count.\n", kShortestJudged.count());
  return limits.passed();
}

}  // namespace ostraca::test
