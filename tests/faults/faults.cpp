// The faults that a run chooses from.
#include <algorithm>

#include "proto/json.h"
#include "tests/faults/nemesis.h"

namespace ostraca::test {
namespace {

// Beyond a lease, beyond the history that is kept, beyond a session's life, and absurd.
constexpr int kClockErrorsSeconds[] = {3, 90, 1700, 400 * 86'400};
constexpr int kElectionMillis[] = {300, 600, 1000, 1500};
constexpr const char* kDamagedFiles[] = {".log", ".sst", "MANIFEST", "identity"};
constexpr const char* kCommitSteps[] = {"_coordinateCommit", "_prepareTransaction",
                                        "_decideTransaction", "_askDecision"};
constexpr const char* kMoveSteps[] = {
    "_receiveRange",     "_pullRange",      "_freeze",       "_setCollectionPlacement",
    "_copyCollection",   "_pullCopy",       "_holdKeys",     "_setDatabasePlacement",
    "_switchCollection", "_switchDatabase", "_dropDatabase", "_changeIndexes"};

Node& named(Strike& strike, Node& node) {
  strike.describe("  " + node.name());
  return node;
}

Set& named(Strike& strike, Set& set) {
  strike.describe("  " + set.name);
  return set;
}

// Processes

void kill_one(Strike& strike) { named(strike, strike.victim()).kill(); }

void freeze_one(Strike& strike) { named(strike, strike.victim()).freeze(); }

void kill_router(Strike& strike) {
  const std::vector<Node*>& routers = strike.testbed.routers();
  if (!routers.empty()) named(strike, strike.any_of(routers)).kill();
}

void kill_set(Strike& strike) {
  const Set& set = named(strike, strike.any_set());
  for (Node* node : set.nodes) node->freeze();
  for (Node* node : set.nodes) node->kill();
}

void restart_in_turn(Strike& strike) {
  for (Node* node : named(strike, strike.any_set()).nodes) {
    node->stop();
    node->revive();
    node->wait_until_listening();
    strike.pause(300);
  }
}

// Holds back some of the steps at one node, so that later messages overtake them.
void stall(Strike& strike, std::span<const char* const> steps) {
  Builder data;
  data.open_array("failCommands");
  for (const char* step : steps) {
    if (below(strike.random, 2) == 0) data.push(step);
  }
  data.close().add("failInternalCommands", true).add("blockConnection", true);
  data.add("blockTimeMS", 200 + below(strike.random, 1500));
  const Document command{{"configureFailPoint", "failCommand"},
                         {"mode", Document{{"times", 6}}},
                         {"data", data.finish()}};
  strike.describe("  " + to_json(command));
  named(strike, strike.victim()).ask(command);
}

void kill_in_commit(Strike& strike) {
  stall(strike, kCommitSteps);
  strike.pause(600);
  kill_one(strike);
}

void kill_in_move(Strike& strike) {
  stall(strike, kMoveSteps);
  strike.pause(1200);
  kill_one(strike);
}

// Disks

void cut_power_of_one(Strike& strike) {
  named(strike, strike.victim()).lose_power(strike.random());
}

void cut_power_of_all(Strike& strike) {
  for (Node& node : strike.testbed.nodes()) node.freeze();
  for (Node& node : strike.testbed.nodes()) node.lose_power(strike.random());
}

void fill_disk(Strike& strike) { named(strike, strike.victim()).fill_disk(); }

void stall_disk(Strike& strike) { named(strike, strike.victim()).stall_disk(); }

void fail_sync(Strike& strike) { named(strike, strike.victim()).fail_next_sync(); }

// The network

void cut_both_ways(Strike& strike, const Node& one, const Node& other) {
  strike.testbed.network().cut(one.number(), other.number());
  strike.testbed.network().cut(other.number(), one.number());
}

void isolate(Strike& strike) {
  const Node& victim = named(strike, strike.victim());
  for (const Node& other : strike.testbed.nodes()) cut_both_ways(strike, victim, other);
}

// Routers and clients still reach it, and it may still think that it leads.
void cut_primary_from_its_set(Strike& strike) {
  const Set& set = strike.any_set();
  Node* primary = set.find_primary();
  if (primary == nullptr) return;
  named(strike, *primary);
  for (const Node* other : set.nodes) cut_both_ways(strike, *primary, *other);
}

void split_in_two(Strike& strike) {
  std::vector<Node*> sides[2];
  for (Node& node : strike.testbed.nodes()) sides[below(strike.random, 2)].push_back(&node);
  for (Node* one : sides[0]) {
    named(strike, *one);
    for (const Node* other : sides[1]) cut_both_ways(strike, *one, *other);
  }
}

// Its members still hear each other, and no one else.
void isolate_set(Strike& strike) {
  const Set& set = named(strike, strike.any_set());
  for (Node& other : strike.testbed.nodes()) {
    if (std::ranges::count(set.nodes, &other) != 0) continue;
    for (const Node* member : set.nodes) cut_both_ways(strike, *member, other);
  }
}

void cut_one_way(Strike& strike) {
  const int victim = named(strike, strike.victim()).number();
  const bool is_deaf = below(strike.random, 2) == 0;
  strike.describe(is_deaf ? "  hears no one" : "  is heard by no one");
  for (const Node& other : strike.testbed.nodes()) {
    strike.testbed.network().cut(is_deaf ? other.number() : victim,
                                 is_deaf ? victim : other.number());
  }
}

// Each direction of each pair by itself, so the nodes disagree about who is there.
void cut_some_links(Strike& strike) {
  for (const Node& from : strike.testbed.nodes()) {
    for (const Node& to : strike.testbed.nodes()) {
      if (below(strike.random, 6) == 0) strike.testbed.network().cut(from.number(), to.number());
    }
  }
}

void delay_links(Strike& strike) {
  const int most_millis = 20 << below(strike.random, 6);
  strike.describe(fmt::format("  up to {} ms", most_millis));
  for (const Node& from : strike.testbed.nodes()) {
    for (const Node& to : strike.testbed.nodes()) {
      if (below(strike.random, 2) == 0) continue;
      strike.testbed.network().delay(from.number(), to.number(),
                                     std::chrono::milliseconds(most_millis));
    }
  }
}

// Requests are carried out, and their replies are lost.
void lose_replies(Strike& strike) {
  const int victim = named(strike, strike.victim()).number();
  Network& network = strike.testbed.network();
  for (int round = 0; round < 4; ++round) {
    for (const Node& other : strike.testbed.nodes()) {
      network.delay(victim, other.number(), std::chrono::milliseconds(100));
    }
    strike.pause(250);
    network.reset_connections(victim);
  }
}

// Clocks

void jump_clocks(Strike& strike) {
  const int most = kClockErrorsSeconds[strike.random() % std::size(kClockErrorsSeconds)];
  for (Node& node : strike.testbed.nodes()) {
    const int offset = below(strike.random, 2 * most + 1) - most;
    if (below(strike.random, 2) == 0) continue;
    strike.describe(fmt::format("  {} {:+} s", node.name(), offset));
    node.set_clock_offset(std::chrono::seconds(offset));
  }
}

// Membership

void hand_over(Strike& strike) {
  const bool forced = below(strike.random, 2) == 0;
  Node& successor = strike.any_of(strike.any_set().nodes);
  named(strike, strike.victim())
      .ask(Document{{"replSetStepDown", 1}, {"secondaryCatchUpPeriodSecs", 0}, {"force", forced}});
  named(strike, successor).ask(Document{{"replSetStepUp", 1}});
}

// Members leave, return, lose their votes and gain priority, all in one change.
void change_members(Strike& strike) {
  Set& set = strike.any_set();
  const Node& stays = strike.any_of(set.nodes);
  Builder changes;
  changes.open_array("members");
  for (const Node* node : set.nodes) {
    const int fate = below(strike.random, 6);
    if (node != &stays && fate == 0) continue;
    const int votes = node != &stays && fate == 1 ? 0 : 1;
    changes.push(Document{{"_id", node->number()},
                          {"host", node->address()},
                          {"votes", votes},
                          {"priority", fate == 2 ? 2 : votes}});
  }
  const int election = kElectionMillis[strike.random() % std::size(kElectionMillis)];
  changes.close().add("settings", Document{{"electionTimeoutMillis", election}});
  if (set.was_wiped) return;
  set.was_reconfigured = true;
  const Document change = changes.finish();
  strike.describe(fmt::format("  {} {}", set.name, to_json(change)));
  reconfigure(set, change);
}

// One whose data its set can do without, or null.
Node* expendable_member(Strike& strike) {
  Set& set = strike.any_set();
  Node& member = strike.any_of(set.nodes);
  if (set.nodes.size() < 3 || set.was_wiped || set.was_reconfigured) return nullptr;
  set.was_wiped = true;
  return &named(strike, member);
}

void wipe_member(Strike& strike) {
  if (Node* member = expendable_member(strike)) member->wipe();
}

void flip_bit(Strike& strike) {
  const char* files = kDamagedFiles[strike.random() % std::size(kDamagedFiles)];
  const std::uint64_t seed = strike.random();
  Node* member = expendable_member(strike);
  if (member == nullptr) return;
  // A clean stop leaves tables to damage.
  seed % 2 == 0 ? member->stop() : member->kill();
  strike.describe("  " + member->flip_bit(seed, files));
}

constexpr Fault kFaults[] = {
    {"kill", kill_one},
    {"kill-router", kill_router},
    {"kill-set", kill_set},
    {"kill-in-commit", kill_in_commit},
    {"kill-in-move", kill_in_move},
    {"freeze", freeze_one},
    {"rolling-restart", restart_in_turn},
    {"power", cut_power_of_one},
    {"blackout", cut_power_of_all},
    {"full-disk", fill_disk},
    {"slow-disk", stall_disk},
    {"failed-sync", fail_sync},
    {"flipped-bit", flip_bit},
    {"isolate", isolate},
    {"isolate-set", isolate_set},
    {"depose", cut_primary_from_its_set},
    {"split", split_in_two},
    {"one-way", cut_one_way},
    {"partial", cut_some_links},
    {"delay", delay_links},
    {"lose-replies", lose_replies},
    {"clocks", jump_clocks},
    {"hand-over", hand_over},
    {"members", change_members},
    {"wipe", wipe_member},
};

}  // namespace

std::span<const Fault> all_faults() { return kFaults; }

}  // namespace ostraca::test
