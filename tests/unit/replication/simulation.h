#pragma once

#include <deque>
#include <functional>
#include <map>
#include <random>

#include "shard/replication/consensus.h"

namespace ostraca::replication {

// Consensus on several nodes with a made-up clock, network and disks. All along it checks that
// applied entries agree, that a term has one leader, and that no leader is elected during
// another's lease; a violation throws std::logic_error.
class Simulation {
 public:
  struct Write {
    Millis due = 0;
    Entry entry;
    std::uint64_t generation = 0;
  };

  struct Node {
    std::string host;
    std::unique_ptr<Consensus> core;  // Null while it is down.
    int side = 0;                     // Of a partition.
    Millis frozen_until = 0;
    Millis max_disk_delay = 2;
    std::deque<Write> writes;
    std::vector<Fetch> fetches;
    std::optional<LogBase> download;

    // What survives a crash.
    ServerId id = kNobody;
    Vote vote;
    LogBase base;
    std::vector<Entry> entries;
    Index flushed = 0;  // Below the base if it has lost its state.

    bool leads() const { return core && core->followers() != nullptr; }
  };

  // Node 0 initiates a set of the first `voters + standbys` nodes.
  Simulation(std::uint64_t seed, int node_count, int voters, int standbys = 0);

  void step();
  void run(Millis duration);
  bool run_until(const std::function<bool()>& is_done, Millis limit = 10'000);
  // Until a leader's servers are those of its document, and have all applied its whole log.
  bool converge();

  Node* leader();  // The one with the highest term.
  Node& follower(int skip = 0);
  void submit(Node& node);
  // Asks for these nodes as voters and as standbys.
  SetConfig make_config(const std::vector<int>& voters, const std::vector<int>& standbys = {});
  bool reconfigure(const SetConfig& config);
  bool transfer(Node& from, const Node& to);
  void force(Node& node, const SetConfig& config);
  void crash(Node& node);
  void restart(Node& node);
  void wipe(Node& node);
  void lose_state(Node& node);
  void compact(Node& node);
  void heal();
  void deliver(Node& to, const Message& message);
  // Carries out the node's output, and returns its messages.
  std::vector<Message> drain(Node& node);

  std::int64_t random_below(std::int64_t limit);
  bool chance(int percent) { return random_below(100) < percent; }
  std::string describe() const;
  Index highest_applied() const { return history_.size(); }

  std::deque<Node> nodes;
  Millis now = 1'000'000;
  int loss_percent = 0;
  int repeat_percent = 0;
  Millis max_delay = 2;
  std::function<bool(const Node& from, const Node& to, const Message&)> drops;
  int checkpoints_installed = 0;

 private:
  struct Packet {
    ServerId from = kNobody;
    ServerId to = kNobody;
    Buffer frame;
  };

  Node* find(ServerId id);
  void send(const Node& from, const Message& message);
  void run_node(Node& node);
  void finish_writes(Node& node);
  void apply(Node& node);
  void copy_checkpoint(Node& node);
  void check_leaders();

  std::mt19937_64 random_;
  std::multimap<Millis, Packet> packets_;
  std::vector<Entry> history_;
  std::map<Term, ServerId> leaders_;
  std::uint64_t last_id_ = 0;
  std::uint64_t last_payload_ = 0;
};

}  // namespace ostraca::replication
