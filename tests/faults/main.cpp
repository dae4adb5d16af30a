// bank-test [--seconds N] [--seed N] [--no-faults]
//
// Runs the bank of bank.h through two routers while chunks move, primaries and routers are killed,
// and the processes' clocks are up to five seconds apart. The seed fixes what each client and each
// fault chooses, but not how they interleave.
#include <charconv>
#include <functional>
#include <thread>

#include "tests/faults/bank.h"
#include "tests/support/deployment.h"

namespace ostraca::test {
namespace {

using Clock = std::chrono::steady_clock;
using std::chrono::milliseconds;

constexpr Cluster::Shape kShape{.shards = 3, .members = 3, .config_members = 3, .routers = 2};
constexpr int kTransferClients = 4;
constexpr int kCardClients = 2;
constexpr int kAuditClients = 2;
// Processes take these in turn, so the members of each set differ, and so do the routers.
constexpr int kClockOffsetsMillis[] = {2500, -2500, 0};
// A killed router's open transactions keep their locks for this long.
constexpr int kTransactionSeconds = 3;

struct Settings {
  std::uint64_t seconds = 30;
  std::uint64_t seed = 1;
  bool faults = true;
};

Settings parse_settings(std::span<char*> arguments) {
  Settings settings;
  for (std::size_t at = 1; at < arguments.size(); ++at) {
    const std::string_view flag = arguments[at];
    if (flag == "--no-faults") {
      settings.faults = false;
      continue;
    }
    const std::string_view text = ++at < arguments.size() ? arguments[at] : "";
    std::uint64_t& number = flag == "--seed" ? settings.seed : settings.seconds;
    if ((flag != "--seed" && flag != "--seconds") ||
        std::from_chars(text.data(), text.data() + text.size(), number).ec != std::errc()) {
      fail(ErrorCode::kBadValue, "usage: bank-test [--seconds N] [--seed N] [--no-faults]");
    }
  }
  return settings;
}

Programs skewed_programs() {
  Programs programs = Programs::ostraca();
  programs.flags_of_next = [launched = std::make_shared<std::size_t>()] {
    const int offset = kClockOffsetsMillis[(*launched)++ % std::size(kClockOffsetsMillis)];
    return Flags{
        "--setParameter", "enableTestCommands=1",
        "--setParameter", fmt::format("testClockOffsetMillis={}", offset),
        "--setParameter", fmt::format("transactionLifetimeLimitSeconds={}", kTransactionSeconds)};
  };
  return programs;
}

// One fault at a time, each healed before the next.
class Saboteur {
 public:
  Saboteur(Cluster& cluster, Books& books, std::uint64_t seed)
      : cluster_(cluster), books_(books), random_(seed) {}

  void run_until(Clock::time_point end) {
    constexpr std::pair<const char*, void (Saboteur::*)()> kFaults[] = {
        {"a shard's primary was killed", &Saboteur::kill_primary},
        {"a router was killed", &Saboteur::kill_router},
        {"a participant was killed between prepare and commit", &Saboteur::kill_prepared},
        {"a router was killed between prepare and commit", &Saboteur::kill_committing_router},
        {"a coordinator was killed before it decided", &Saboteur::kill_coordinator},
        {"a shard's primary was frozen", &Saboteur::freeze_primary},
        {"the config primary was killed", &Saboteur::kill_config_primary},
    };
    for (std::size_t next = random_() % std::size(kFaults); Clock::now() < end; ++next) {
      pause(1500);
      const auto& [name, strike] = kFaults[next % std::size(kFaults)];
      (this->*strike)();
      books_.count(name);
    }
  }

 private:
  void pause(int most_millis) {
    std::this_thread::sleep_for(milliseconds(most_millis / 2 + below(random_, most_millis / 2)));
  }
  ReplicaSet& any_shard() { return cluster_.shard(below(random_, kShape.shards)); }

  void crash(Server& server) {
    server.kill();
    pause(600);
    server.start();
  }
  void crash_primary(ReplicaSet& set) {
    crash(set.primary());
    set.wait_until_ready();
  }

  // Holds back one step of the commit protocol at a member, so that commits pile up before it.
  void stall(Server& member, const char* command) {
    const Document data{{"failCommands", Array{command}},
                        {"failInternalCommands", true},
                        {"blockConnection", true},
                        {"blockTimeMS", 700}};
    member.client().admin(Document{{"configureFailPoint", "failCommand"},
                                   {"mode", Document{{"times", 2 * kTransferClients}}},
                                   {"data", data}});
    pause(300);
  }

  void kill_primary() { crash_primary(any_shard()); }
  void kill_config_primary() { crash_primary(cluster_.config()); }
  void kill_router() { crash(cluster_.router(below(random_, kShape.routers))); }

  void kill_prepared() {
    ReplicaSet& shard = any_shard();
    stall(shard.primary(), kDecideCommand);
    crash_primary(shard);
  }

  void kill_committing_router() {
    stall(any_shard().primary(), kPrepareCommand);
    kill_router();
  }

  void kill_coordinator() {
    const int slow = below(random_, kShape.shards);
    stall(cluster_.shard(slow).primary(), kPrepareCommand);
    crash_primary(cluster_.shard((slow + 1) % kShape.shards));
  }

  void freeze_primary() {
    ReplicaSet& shard = any_shard();
    Server& frozen = shard.primary();
    frozen.freeze();
    shard.primary();
    pause(400);
    frozen.thaw();
    shard.wait_until_ready();
  }

  static constexpr const char* kPrepareCommand = "_prepareTransaction";
  static constexpr const char* kDecideCommand = "_decideTransaction";

  Cluster& cluster_;
  Books& books_;
  Random random_;
};

// The clients, each on its own thread. They have all ended when it is destroyed.
class Clients {
 public:
  Clients(Books& books, std::uint64_t seed) : books_(books), seed_(seed) {}
  ~Clients() {
    close();
    follower_ = {};
  }

  void start(Cluster& cluster, ClusterTime opened) {
    // Few checks by the driver would leave a restarted router unused for long.
    const std::string options = "heartbeatFrequencyMS=500&localThresholdMS=1000";
    const Pool both(fmt::format("mongodb://{},{}/?{}", cluster.router(0).address(),
                                cluster.router(1).address(), options));
    for (int i = 0; i < kTransferClients; ++i) workers_.push_back(spawn(both, make_transfers));
    for (int i = 0; i < kAuditClients; ++i) workers_.push_back(spawn(both, audit));
    for (int i = 0; i < kCardClients; ++i) {
      workers_.push_back(spawn(both, [i](Client& client, Books& books, Random& random) {
        move_cards(client, books, random, i * (kCards / kCardClients), kCards / kCardClients);
      }));
    }
    workers_.push_back(spawn(both, [](Client& client, Books& books, Random& random) {
      move_chunks(client, books, random, kShape.shards);
    }));
    // Its getMores must reach the router that has the cursor.
    const Pool one(with_option(cluster.router(0).uri(), options));
    follower_ = spawn(one, [opened](Client& client, Books& books, Random&) {
      follow_changes(client, books, opened);
    });
  }

 private:
  using Work = std::function<void(Client&, Books&, Random&)>;

  std::jthread spawn(const Pool& pool, Work work) {
    return std::jthread([this, pool, work = std::move(work), seed = ++seed_] {
      Client client(pool);
      Random random(seed);
      try {
        work(client, books_, random);
      } catch (const Error& error) {
        books_.violation(fmt::format("a client gave up: {}", error.what()));
      }
    });
  }

  void close() {
    books_.closing = true;
    workers_.clear();
    books_.closed = true;
  }

  Books& books_;
  std::uint64_t seed_;
  std::vector<std::jthread> workers_;
  std::jthread follower_;
};

// A time after the accounts were opened, and before any transfer.
ClusterTime time_after_opening(Client& router) {
  const Document find{{"find", "accounts"}, {"readConcern", Document{{"level", "snapshot"}}}};
  const Document reply = router.run(kDatabase, find);
  const ClusterTime read_at = reply["cursor"].as_document()["atClusterTime"].as_timestamp();
  return ClusterTime::from_bits(read_at.bits() + 1);
}

bool run(const Settings& settings) {
  fmt::print("seed {}, {} seconds\n", settings.seed, settings.seconds);
  Cluster cluster(kShape, skewed_programs());
  Books books;
  try {
    Client router = cluster.client();
    open_bank(router, kShape.shards);
    const Clock::time_point end = Clock::now() + std::chrono::seconds(settings.seconds);
    {
      Clients clients(books, settings.seed << 8);
      clients.start(cluster, time_after_opening(router));
      if (settings.faults) Saboteur(cluster, books, settings.seed).run_until(end);
      std::this_thread::sleep_until(end);
    }
    check_final_state(router, books);
  } catch (const Error& error) {
    books.violation(error.what());
  }
  for (const char* work : {"transfers", "card moves", "chunk moves", "audits by a plain read"}) {
    if (books.count_of(work) == 0) books.violation(fmt::format("there were no {}", work));
  }
  const bool passed = books.report();
  if (!passed) cluster.show_logs();
  return passed;
}

}  // namespace
}  // namespace ostraca::test

int main(int argc, char** argv) {
  using namespace ostraca::test;
  try {
    return run(parse_settings({argv, static_cast<std::size_t>(argc)})) ? 0 : 1;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
  }
}
