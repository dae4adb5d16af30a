#include <algorithm>
#include <catch2/catch_test_macros.hpp>
#include <cstdlib>

#include "tests/unit/replication/simulation.h"

namespace ostraca::replication {
namespace {

using Node = Simulation::Node;

int setting(const char* name, int fallback) {
  const char* value = std::getenv(name);
  return value != nullptr ? std::atoi(value) : fallback;
}

void reconfigure_at_random(Simulation& sim) {
  std::vector<int> voters;
  std::vector<int> standbys;
  for (int number = 0; number < std::ssize(sim.nodes); ++number) {
    if (sim.chance(60)) {
      voters.push_back(number);
    } else if (sim.chance(50)) {
      standbys.push_back(number);
    }
  }
  if (!voters.empty()) sim.reconfigure(sim.make_config(voters, standbys));
}

// A wipe costs the set a voter until it is replaced, so it waits for a set that can spare one.
void wipe_if_affordable(Simulation& sim, Node& victim) {
  const Node* leader = sim.leader();
  if (leader == nullptr || !leader->core->can_change_membership()) return;
  const LogOutline& log = leader->core->log();
  if (log.membership()->voter_count() < 3 || !log.membership()->is_complete()) return;
  for (const Server& server : log.membership()->servers) {
    const auto node = std::ranges::find(sim.nodes, server.id, &Node::id);
    if (node == sim.nodes.end()) return;
    if (!node->core || node->core->appliable() < log.membership_index()) return;
  }
  leader->core->on_link(victim.id, false, sim.now);
  sim.wipe(victim);
}

void make_trouble(Simulation& sim) {
  Node& node = sim.nodes[sim.random_below(std::ssize(sim.nodes))];
  Node* leader = sim.leader();
  Node& victim = leader != nullptr && sim.chance(40) ? *leader : node;
  switch (sim.random_below(14)) {
    case 0: return sim.crash(victim);
    case 1: return sim.restart(victim);
    case 2: victim.side = static_cast<int>(sim.random_below(2)); return;
    case 3: victim.frozen_until = sim.now + sim.random_below(2000); return;
    case 4: victim.max_disk_delay = sim.chance(50) ? 1200 : 60; return;
    case 5:
      sim.loss_percent = static_cast<int>(sim.random_below(30));
      sim.repeat_percent = static_cast<int>(sim.random_below(30));
      sim.max_delay = 2 + sim.random_below(150);
      return;
    case 6:
    case 7: return sim.compact(victim);
    case 8:
      if (leader != nullptr) sim.transfer(*leader, node);
      return;
    case 9: return reconfigure_at_random(sim);
    case 10: return wipe_if_affordable(sim, victim);
    case 11:
      if (node.core) node.core->on_hang_up(node.core->leader());
      return;
    default: return sim.heal();
  }
}

void write(Simulation& sim, int count) {
  for (int i = 0; i < count; ++i) sim.submit(*sim.leader());
  sim.run(50);
}

Simulation converged(int nodes, int voters, int standbys = 0, std::uint64_t seed = 1) {
  Simulation sim(seed, nodes, voters, standbys);
  REQUIRE(sim.converge());
  return sim;
}

Millis time_to_new_leader(Simulation& sim) {
  const Millis start = sim.now;
  const Term old_term = sim.nodes[0].vote.term;
  REQUIRE(sim.run_until([&] {
    const Node* leader = sim.leader();
    return leader != nullptr && leader->core->term() > old_term &&
           leader->core->can_change_membership();
  }));
  return sim.now - start;
}

}  // namespace

TEST_CASE("the set stays consistent through random faults, and converges after them") {
  const int first_seed = setting("OSTRACA_SIMULATION_FIRST_SEED", 1);
  const int seeds = setting("OSTRACA_SIMULATION_SEEDS", 60);
  int checkpoints = 0;
  Index entries = 0;
  for (int seed = first_seed; seed < first_seed + seeds; ++seed) {
    CAPTURE(seed);
    Simulation sim = converged(5, 1 + seed % 5, 0, seed);
    for (const Millis end = sim.now + 20'000; sim.now < end; sim.step()) {
      if (sim.chance(3)) make_trouble(sim);
      for (Node& node : sim.nodes) {
        if (node.leads() && node.frozen_until <= sim.now && sim.chance(8)) sim.submit(node);
      }
    }
    sim.heal();
    const bool has_converged = sim.converge();
    INFO(sim.describe());
    CHECK(has_converged);
    checkpoints += sim.checkpoints_installed;
    entries += sim.highest_applied();
  }
  CHECK(checkpoints > seeds);
  CHECK(entries > 100U * seeds);
}

TEST_CASE("members that lose their state, even a majority, copy it from one that has not") {
  for (int seed = 1; seed <= setting("OSTRACA_SIMULATION_SEEDS", 60) / 3; ++seed) {
    CAPTURE(seed);
    Simulation sim = converged(3, 3, 0, seed);
    for (const Millis end = sim.now + 20'000; sim.now < end; sim.step()) {
      Node& node = sim.nodes[sim.random_below(3)];
      const auto has_state = [&](const Node& other) {
        return &other != &node && !other.core->lacks_state();
      };
      if (sim.chance(2) && std::ranges::any_of(sim.nodes, has_state)) sim.lose_state(node);
      // Entries that only one member's state holds would go with it.
      const auto is_level = [&](const Node& other) {
        return other.core->appliable() >= node.core->applied();
      };
      if (sim.chance(10) && std::ranges::all_of(sim.nodes, is_level)) sim.compact(node);
      if (sim.chance(1)) node.side = sim.chance(25) ? 1 : 0;
      if (node.leads() && !node.core->lacks_state() && sim.chance(25)) sim.submit(node);
    }
    sim.heal();
    const bool has_converged = sim.converge();
    INFO(sim.describe());
    CHECK(has_converged);
    CHECK(sim.checkpoints_installed > 0);
  }
}

TEST_CASE("a leader is stuck only if its disk stalls while a majority without it stores") {
  Simulation sim = converged(3, 3);
  Node& leader = *sim.leader();
  sim.follower().frozen_until = sim.now + 5000;
  sim.submit(leader);
  sim.drain(leader);
  leader.writes.front().due = kNoTime;
  const auto is_stuck = [&] { return leader.core->is_leader_stuck(sim.now); };
  CHECK_FALSE(sim.run_until(is_stuck, 6900));
  CHECK(sim.run_until(is_stuck, 1000));
}

TEST_CASE("initiation elects a leader without waiting for a timeout") {
  Simulation sim(1, 3, 3);
  CHECK(sim.run_until([&] { return sim.nodes[0].core->commit() > 1; }, 100));
}

TEST_CASE("a silent leader is replaced in little more than the election timeout") {
  for (int seed = 1; seed <= 20; ++seed) {
    Simulation sim = converged(5, seed % 2 == 0 ? 3 : 5, 0, seed);
    sim.run(sim.random_below(200));
    sim.nodes[0].frozen_until = sim.now + 60'000;
    CHECK(time_to_new_leader(sim) < 1200);
  }
}

TEST_CASE("a leader that hangs up is replaced once the promises to it have run out") {
  Simulation sim = converged(3, 3);
  sim.crash(sim.nodes[0]);
  sim.step();
  for (const int number : {1, 2}) sim.nodes[number].core->on_hang_up(sim.nodes[0].id);
  CHECK(time_to_new_leader(sim) < 700);
}

TEST_CASE("disks that stall for seconds cost neither the leadership nor the lease") {
  Simulation sim = converged(3, 3);
  for (Node& node : sim.nodes) node.max_disk_delay = 3000;
  const Term term = sim.nodes[0].core->term();
  for (int i = 0; i < 100; ++i) {
    write(sim, 1);
    REQUIRE(sim.nodes[0].core->lease_end() > sim.now);
  }
  CHECK(sim.leader()->core->term() == term);
}

TEST_CASE("a restarted follower holds its vote while its old promise may stand") {
  Simulation sim = converged(3, 3);
  sim.nodes[2].side = 1;
  sim.run(3000);
  sim.nodes[0].side = 2;
  sim.nodes[1].side = 1;
  sim.restart(sim.nodes[1]);
  CHECK(time_to_new_leader(sim) >= Timing::kMaxPromise);
}

TEST_CASE("an isolated leader loses its lease and then resigns") {
  Simulation sim = converged(3, 3);
  sim.nodes[0].side = 1;
  sim.run(500);
  CHECK(sim.nodes[0].core->lease_end() <= sim.now);
  sim.run(1100);
  CHECK_FALSE(sim.nodes[0].leads());
}

TEST_CASE("a sole voter needs no timer, and followers learn of a commit within milliseconds") {
  CHECK(converged(1, 1).nodes[0].core->next_tick() == kNoTime);
  Simulation sim = converged(3, 3);
  write(sim, 1);
  CHECK(sim.nodes[2].core->applied() == sim.nodes[0].core->log().last());
}

TEST_CASE("appends are bounded in bytes, and so is what is in flight") {
  Simulation sim = converged(2, 2);
  const std::string bytes(300'000, 'x');
  for (int i = 0; i < 60; ++i) sim.nodes[0].core->submit(Buffer(bytes));
  std::size_t sent = 0;
  for (const Message& message : sim.drain(sim.nodes[0])) {
    CHECK(message.entries.size() <= 4);
    sent += message.entries.size();
  }
  CHECK(sent < 40);
  CHECK(sim.converge());
}

TEST_CASE("guard 1: a member that missed its own promotion votes") {
  Simulation sim = converged(4, 3, 1);
  REQUIRE(sim.reconfigure(sim.make_config({0, 1, 2, 3})));
  sim.drops = [&](const Node&, const Node& to, const Message& message) {
    const auto is_promotion = [&](const Entry& entry) {
      return entry.kind == EntryKind::kMembership &&
             Membership::decode(entry.payload)->is_voter(to.id);
    };
    return &to == &sim.nodes[3] && std::ranges::any_of(message.entries, is_promotion);
  };
  sim.run(300);
  REQUIRE(sim.nodes[1].core->log().membership()->voter_count() == 4);
  REQUIRE(sim.nodes[3].core->log().membership()->voter_count() == 3);
  sim.crash(sim.nodes[0]);
  sim.drops = nullptr;
  CHECK(time_to_new_leader(sim) < 2000);
}

TEST_CASE("guard 2: a membership entry in the middle of a message does not block later changes") {
  Simulation sim = converged(4, 3);
  sim.submit(sim.nodes[0]);
  REQUIRE(sim.reconfigure(sim.make_config({0, 1, 2})));
  sim.submit(sim.nodes[0]);
  REQUIRE(sim.converge());
  REQUIRE(sim.transfer(sim.nodes[0], sim.nodes[1]));
  REQUIRE(sim.converge());
  CHECK(sim.reconfigure(sim.make_config({0, 1, 2, 3})));
  CHECK(sim.converge());
}

TEST_CASE("guards 3 and 4: old appends and old refusals change nothing") {
  Simulation sim(1, 3, 3);
  std::vector<std::pair<const Node*, Message>> old_messages;
  sim.drops = [&](const Node& from, const Node& to, Message message) {
    message.peer = from.id;
    old_messages.emplace_back(&to, std::move(message));
    return false;
  };
  REQUIRE(sim.converge());
  write(sim, 5);
  sim.drops = nullptr;
  write(sim, 5);
  for (Node& node : sim.nodes) sim.compact(node);
  const auto is_refusal = [](const auto& old) {
    return old.second.kind == MessageKind::kAppendReply && !old.second.granted;
  };
  REQUIRE(std::ranges::any_of(old_messages, is_refusal));
  for (Node& node : sim.nodes) {
    for (const auto& [to, message] : old_messages) {
      if (to == &node) sim.deliver(node, message);
    }
  }
  write(sim, 1);
  CHECK(sim.converge());
  CHECK(sim.checkpoints_installed == 0);
}

TEST_CASE("guard 5: a leader changes the membership only after committing, one change at a time") {
  Simulation sim = converged(3, 3);
  REQUIRE(sim.transfer(sim.nodes[0], sim.nodes[1]));
  REQUIRE(sim.run_until([&] { return sim.nodes[1].leads(); }));
  const SetConfig config = sim.make_config({0, 1, 2});
  CHECK_FALSE(sim.reconfigure(config));
  REQUIRE(sim.converge());
  CHECK(sim.reconfigure(config));
  CHECK_FALSE(sim.reconfigure(config));
}

TEST_CASE("guard 6: a sole voter that lost an unsynced entry overwrites it on its standby") {
  Simulation sim = converged(2, 1, 1);
  Node& voter = sim.nodes[0];
  const Term term = voter.core->term();
  sim.submit(voter);
  sim.drain(voter);
  sim.restart(voter);
  REQUIRE(sim.converge());
  CHECK(voter.core->term() > term);
}

TEST_CASE("guard 7: leadership goes only to a member that has the whole log") {
  Simulation sim = converged(3, 3);
  sim.submit(sim.nodes[0]);
  CHECK_FALSE(sim.transfer(sim.nodes[0], sim.nodes[1]));
  sim.run(50);
  REQUIRE(sim.transfer(sim.nodes[0], sim.nodes[1]));
  CHECK(sim.nodes[0].core->lease_end() == 0);
  CHECK(time_to_new_leader(sim) < 100);
}

TEST_CASE("guard 8: a wiped member cannot elect one that lacks what it had acknowledged") {
  Simulation sim = converged(3, 3);
  sim.nodes[2].side = 1;
  write(sim, 3);
  sim.crash(sim.nodes[0]);
  sim.wipe(sim.nodes[1]);
  sim.nodes[2].side = 0;
  CHECK_FALSE(sim.run_until([&] { return sim.leader() != nullptr; }, 5000));
  sim.heal();
  REQUIRE(sim.converge());
  CHECK(sim.leader()->core->log().membership()->is_voter(sim.nodes[1].id));
}

TEST_CASE("guard 9: no timer stays in the past after members lose their vote or their place") {
  Simulation sim = converged(3, 3);
  REQUIRE(sim.reconfigure(sim.make_config({0}, {1})));
  REQUIRE(sim.converge());
  sim.run(3000);
  for (const Node& node : sim.nodes) CHECK(node.core->next_tick() > sim.now);
}

TEST_CASE("guard 10: the best log wins even when another member is terms ahead") {
  Simulation sim = converged(3, 3);
  sim.crash(sim.nodes[2]);
  write(sim, 1);
  sim.crash(sim.nodes[0]);
  sim.nodes[2].vote.term += 5;
  sim.restart(sim.nodes[2]);
  CHECK(sim.run_until([&] { return sim.nodes[1].leads(); }, 3000));
}

TEST_CASE("guard 11: a successor that missed its election cannot break a later lease") {
  Simulation sim = converged(3, 3);
  Node& successor = sim.nodes[1];
  REQUIRE(sim.transfer(sim.nodes[0], successor));
  successor.side = 1;
  REQUIRE(sim.run_until([&] { return sim.leader() != nullptr; }));
  const Term term = sim.leader()->core->term();
  sim.drops = [&](const Node&, const Node& to, const Message& message) {
    return &to == &successor && message.kind == MessageKind::kAppend;
  };
  successor.side = 0;
  sim.run(5000);
  CHECK(sim.leader()->core->term() == term);
}

TEST_CASE("a leader that crashes while demoting the only other voter leaves a set that can elect") {
  Simulation sim = converged(2, 2);
  REQUIRE(sim.reconfigure(sim.make_config({0}, {1})));
  REQUIRE(sim.run_until([&] { return sim.nodes[0].core->log().membership()->voter_count() == 1; }));
  sim.nodes[0].writes.clear();
  sim.run(50);
  sim.restart(sim.nodes[0]);
  sim.heal();
  CHECK(sim.converge());
}

TEST_CASE("a member that applied entries which a forced change discards takes a checkpoint") {
  Simulation sim = converged(5, 5);
  sim.nodes[4].side = 1;
  write(sim, 20);
  sim.compact(sim.nodes[3]);
  for (const int number : {0, 1, 2}) sim.crash(sim.nodes[number]);
  sim.run(1000);
  sim.nodes[4].side = 0;
  sim.force(sim.nodes[4], sim.make_config({3, 4}));
  REQUIRE(sim.run_until([&] { return sim.checkpoints_installed == 1; }));
  CHECK(sim.converge());
}

}  // namespace ostraca::replication
