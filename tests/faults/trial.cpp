#include "tests/faults/trial.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <condition_variable>
#include <thread>

#include "tests/faults/churn.h"
#include "tests/faults/nemesis.h"

namespace ostraca::test {
namespace {

using Clock = std::chrono::steady_clock;

// Beyond the run's own length. No wait of a server or a client is this long.
constexpr std::chrono::seconds kHang{200};
constexpr WorkloadKind kDefinitions{"definitions", make_definitions};

// The named rows of a table; or, with no names, `count` rows at random.
template <class Row>
std::vector<const Row*> choose(std::span<const Row> table, const std::vector<std::string>& names,
                               std::size_t count, Random& random) {
  std::vector<const Row*> rows;
  for (const Row& row : table) rows.push_back(&row);
  std::ranges::shuffle(rows, random);
  if (names.empty()) return {rows.begin(), rows.begin() + std::min(count, rows.size())};

  rows.clear();
  for (const std::string& name : names) {
    if (name == "none") continue;
    const auto row = std::ranges::find(table, name, &Row::name);
    if (row == table.end()) fail(ErrorCode::kBadValue, "there is nothing named '{}'", name);
    rows.push_back(&*row);
  }
  return rows;
}

struct Plan {
  Plan(const Settings& settings, Random& random) {
    const bool sharded = below(random, 4) != 0;
    if (settings.shape.empty() ? sharded : settings.shape == "cluster") {
      shape.routers = 2;
      shape.shard_members = {3, 3};
      if (below(random, 2) == 0) shape.shard_members.push_back(below(random, 2) == 0 ? 1 : 3);
    } else {
      shape.shard_members = {below(random, 2) == 0 ? 3 : 5};
    }
    shape.shard_program = settings.shard_program;
    workloads = choose(workload_kinds(), settings.workloads, 2 + below(random, 2), random);
    // A few kinds, many times over, find more than an even mixture of all.
    faults = choose(all_faults(), settings.faults, 2 + below(random, 6), random);
    // A change stream needs the log to be kept.
    has_short_log =
        below(random, 2) == 0 &&
        std::ranges::count(workloads, std::string_view("changes"), &WorkloadKind::name) == 0;
    if (has_short_log) shape.member_flags = {"--oplogSize", "1"};
    if (settings.workloads.empty()) workloads.push_back(&kDefinitions);
  }

  std::string describe() const {
    std::string text =
        fmt::format("{} of {}{};", shape.routers > 0 ? "cluster" : "set",
                    fmt::join(shape.shard_members, "+"), has_short_log ? ", short log" : "");
    for (const WorkloadKind* workload : workloads) text += fmt::format(" {}", workload->name);
    text += ";";
    for (const Fault* fault : faults) text += fmt::format(" {}", fault->name);
    return text;
  }

  Testbed::Shape shape;
  std::vector<const WorkloadKind*> workloads;
  std::vector<const Fault*> faults;
  bool has_short_log = false;
};

// Clients on their own threads. They have all returned when it is destroyed.
class Actors {
 public:
  Actors(Run& run, Random& random) : run_(run), random_(random) {}
  ~Actors() { run_.close(); }

  void start(const Pool& pool, Workload::Actor actor) {
    threads_.emplace_back([this, pool, actor = std::move(actor), seed = random_()] {
      Client client(pool);
      Random random(seed);
      try {
        actor(client, random);
      } catch (const Error& error) {
        run_.violation(fmt::format("a client gave up: {}", error.what()));
      }
    });
  }

 private:
  Run& run_;
  Random& random_;
  std::vector<std::jthread> threads_;
};

class Trial {
 public:
  Trial(const Settings& settings, std::uint64_t seed)
      : settings_(settings), seed_(seed), random_(seed), plan_(settings, random_) {}

  Verdict run() {
    const std::jthread watchdog([this](const std::stop_token& stop) { end_if_hung(stop); });
    Verdict verdict{.plan = plan_.describe()};
    try {
      set_up();
      disturb();
      check();
    } catch (const Error& error) {
      verdict.mishap = error.what();
    }
    verdict.violations = run_.violations();
    verdict.counts = run_.counts();
    if (!verdict.passed()) keep_evidence();
    return verdict;
  }

 private:
  void set_up() {
    Client client(testbed_.patient_uri());
    for (const WorkloadKind* kind : plan_.workloads) {
      Workload& workload = *workloads_.emplace_back(kind->make(run_, random_));
      workload.set_up(client);
      for (const Subject& subject : workload.subjects()) {
        targets_.push_back({kind->name, subject});
        if (run_.addresses().sharded()) spread(targets_.back(), client, run_.addresses());
      }
    }
  }

  void start_churn(Actors& actors) {
    const Pool patient(testbed_.patient_uri());
    if (plan_.has_short_log)
      actors.start(patient, std::bind_front(keep_ballasting, std::ref(run_)));
    if (targets_.empty()) return;
    actors.start(patient, std::bind_front(keep_indexing, std::span(targets_), std::ref(run_)));
    for (int i = 0; run_.addresses().sharded() && i < 2; ++i) {
      actors.start(patient, std::bind_front(keep_moving, std::span(targets_), std::ref(run_)));
    }
  }

  void disturb() {
    Actors actors(run_, random_);
    const Pool pool(run_.addresses().uri);
    for (const auto& workload : workloads_) {
      for (Workload::Actor& actor : workload->actors()) actors.start(pool, std::move(actor));
    }
    start_churn(actors);
    Strike strike{testbed_, random_, schedule_};
    try {
      make_trouble(strike, run_, plan_.faults,
                   Clock::now() + std::chrono::seconds(settings_.seconds));
    } catch (const Error&) {
      testbed_.heal();  // Or the actors might wait for ever.
      throw;
    }
    testbed_.restore();
    strike.describe("restored");
  }

  void check() {
    Client client(testbed_.patient_uri());
    for (const auto& workload : workloads_) workload->check(client);
    check_agreement(run_, client);
    testbed_.heal();  // Which notices a server that has crashed.
  }

  void keep_evidence() const {
    if (settings_.keep.empty()) return;
    const std::string folder = fmt::format("{}/seed-{}", settings_.keep, seed_);
    testbed_.save_logs(folder);
    write_file(folder + "/schedule",
               fmt::format("{}\n{}\n", plan_.describe(), fmt::join(schedule_, "\n")));
  }

  void end_if_hung(const std::stop_token& stop) {
    std::mutex mutex;
    std::unique_lock lock(mutex);
    const auto patience = kHang + std::chrono::seconds(settings_.seconds);
    std::condition_variable_any().wait_for(lock, stop, patience, [] { return false; });
    if (stop.stop_requested()) return;
    fmt::print("seed {}: HUNG ({})\n{}\n", seed_, plan_.describe(),
               fmt::join(run_.violations(), "\n"));
    std::fflush(stdout);
    keep_evidence();
    std::_Exit(EXIT_FAILURE);  // The servers die with this process.
  }

  const Settings& settings_;
  std::uint64_t seed_;
  Random random_;
  Plan plan_;
  Testbed testbed_{plan_.shape};
  Run run_{testbed_.addresses()};
  std::vector<std::unique_ptr<Workload>> workloads_;
  std::vector<Target> targets_;
  std::vector<std::string> schedule_;
};

}  // namespace

Verdict run_trial(const Settings& settings, std::uint64_t seed) {
  return Trial(settings, seed).run();
}

}  // namespace ostraca::test
