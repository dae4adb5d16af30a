#include "tests/unit/replication/simulation.h"

#include <fmt/core.h>

#include <algorithm>
#include <numeric>
#include <stdexcept>

namespace ostraca::replication {
namespace {

constexpr Millis kStep = 5;

void expect(bool condition, const char* violation) {
  if (!condition) throw std::logic_error(violation);
}

const Entry& entry_on_disk(const Simulation::Node& node, Index index) {
  return node.entries.at(index - node.base.index - 1);
}

}  // namespace

Simulation::Simulation(std::uint64_t seed, int node_count, int voters, int standbys)
    : nodes(static_cast<std::size_t>(node_count)), random_(seed) {
  for (Node& node : nodes) {
    node.host = "node" + std::to_string(last_id_) + ":1";
    wipe(node);
  }
  std::vector<int> numbers(static_cast<std::size_t>(voters) + static_cast<std::size_t>(standbys));
  std::iota(numbers.begin(), numbers.end(), 0);
  const auto split = numbers.begin() + voters;
  force(nodes[0], make_config({numbers.begin(), split}, {split, numbers.end()}));
}

std::int64_t Simulation::random_below(std::int64_t limit) {
  return static_cast<std::int64_t>(random_() % static_cast<std::uint64_t>(limit));
}

SetConfig Simulation::make_config(const std::vector<int>& voters,
                                  const std::vector<int>& standbys) {
  SetConfig config{.name = "set"};
  for (const int number : voters) config.members.push_back({number, nodes[number].host});
  for (const int number : standbys)
    config.members.push_back({number, nodes[number].host, 0, false});
  return config;
}

void Simulation::force(Node& node, const SetConfig& config) {
  Membership membership{.config = config};
  for (const MemberConfig& member : config.members) {
    membership.servers.push_back({nodes[member.id].id, member.host, member.votes});
  }
  history_.resize(std::min<std::size_t>(history_.size(), node.core->log().last()));
  node.core->impose(membership, history_.empty() ? 1 : 1000, now);
  drain(node);
}

bool Simulation::reconfigure(const SetConfig& config) {
  Node* node = leader();
  if (node == nullptr || !node->core->can_change_membership()) return false;
  Membership next = *node->core->log().membership();
  next.config = config;
  node->core->change_membership(next);
  return true;
}

bool Simulation::transfer(Node& from, const Node& to) {
  const Followers::Follower* follower = from.core->followers()->find(to.id);
  if (follower == nullptr || !from.core->can_succeed(*follower, now)) return false;
  from.core->resign(to.id, now);
  drain(from);
  return true;
}

void Simulation::submit(Node& node) {
  Buffer payload;
  payload.put(++last_payload_);
  node.core->submit(std::move(payload));
}

void Simulation::crash(Node& node) {
  node.core.reset();
  node.writes.clear();
  node.fetches.clear();
  node.download.reset();
  node.frozen_until = 0;
}

void Simulation::restart(Node& node) {
  crash(node);
  LogOutline log(node.base);
  for (const Entry& entry : node.entries) log.append(entry);
  const Index applied = std::max(node.flushed, log.base());
  const Consensus::Recovered recovered{node.id, node.vote, log,
                                       applied, applied,   node.flushed < applied};
  node.core = std::make_unique<Consensus>(recovered, random_(), now);
}

void Simulation::wipe(Node& node) {
  node = Node{.host = node.host, .id = ServerId{++last_id_}};
  restart(node);
}

void Simulation::lose_state(Node& node) {
  node.flushed = 0;
  restart(node);
}

void Simulation::compact(Node& node) {
  if (!node.core || node.core->is_installing() || node.core->lacks_state()) return;
  node.flushed = node.core->applied();
  node.entries.erase(
      node.entries.begin(),
      node.entries.begin() + static_cast<std::ptrdiff_t>(node.flushed - node.base.index));
  node.base = node.core->log().base_at(node.flushed);
  node.core->forget_through(node.flushed);
}

void Simulation::heal() {
  loss_percent = 0;
  repeat_percent = 0;
  max_delay = 2;
  drops = nullptr;
  for (Node& node : nodes) {
    node.side = 0;
    node.max_disk_delay = 2;
    if (!node.core) restart(node);
  }
}

Simulation::Node* Simulation::find(ServerId id) {
  const auto found = std::ranges::find(nodes, id, &Node::id);
  return found != nodes.end() && found->core ? &*found : nullptr;
}

Simulation::Node* Simulation::leader() {
  Node* best = nullptr;
  for (Node& node : nodes) {
    if (node.leads() && (best == nullptr || node.core->term() > best->core->term())) best = &node;
  }
  return best;
}

Simulation::Node& Simulation::follower(int skip) {
  for (Node& node : nodes) {
    if (!node.leads() && skip-- == 0) return node;
  }
  throw std::logic_error("there are not that many followers");
}

void Simulation::send(const Node& from, const Message& message) {
  const Node* to = find(message.peer);
  if (to == nullptr || to->side != from.side || chance(loss_percent)) return;
  if (drops && drops(from, *to, message)) return;
  Packet packet{.from = from.id, .to = to->id};
  encode_head(message, packet.frame);
  for (const Entry& entry : message.entries) packet.frame.append(entry.payload);
  if (chance(repeat_percent)) packets_.emplace(now + random_below(20 * max_delay), packet);
  packets_.emplace(now + random_below(max_delay), std::move(packet));
}

void Simulation::deliver(Node& to, const Message& message) { to.core->receive(message, now); }

std::vector<Message> Simulation::drain(Node& node) {
  Consensus::Output& output = node.core->output(now);
  node.vote = node.core->vote();
  for (const Entry& entry : std::exchange(output.writes, {})) {
    node.writes.push_back(
        {now + random_below(node.max_disk_delay), entry, node.core->generation()});
  }
  for (const Fetch& fetch : std::exchange(output.fetches, {})) node.fetches.push_back(fetch);
  for (const Message& message : output.messages) send(node, message);
  check_leaders();
  return std::exchange(output.messages, {});
}

void Simulation::step() {
  now += kStep;
  while (!packets_.empty() && packets_.begin()->first <= now) {
    auto handle = packets_.extract(packets_.begin());
    Node* to = find(handle.mapped().to);
    if (to == nullptr) continue;
    if (to->frozen_until > now) {
      handle.key() = to->frozen_until;
      packets_.insert(std::move(handle));
      continue;
    }
    Message message = decode_message(handle.mapped().frame.view(), nullptr);
    message.peer = handle.mapped().from;
    deliver(*to, message);
    drain(*to);
  }
  for (Node& node : nodes) {
    if (node.core && node.frozen_until <= now) run_node(node);
  }
}

void Simulation::run_node(Node& node) {
  Consensus& core = *node.core;
  finish_writes(node);
  for (const Fetch& fetch : std::exchange(node.fetches, {})) {
    std::vector<Entry> entries;
    const Index last =
        std::min({fetch.last, fetch.first + 7, node.base.index + node.entries.size()});
    for (Index index = fetch.first; index > node.base.index && index <= last; ++index) {
      entries.push_back(entry_on_disk(node, index));
    }
    core.on_fetched(fetch, entries, now);
  }
  apply(node);
  copy_checkpoint(node);
  core.set_ambition(core.lacks_state() ? Ambition::kNone : Ambition::kWilling, now);
  if (core.next_tick() <= now) core.tick(now);
  if (node.leads() && now % (10 * kStep) == 0) {
    std::vector<Sighting> sightings;
    for (const Node& other : nodes) {
      if (other.core && other.side == node.side) sightings.push_back({other.host, other.id});
    }
    core.reconcile_membership(sightings, now);
    // As Member does with a leader that the document does not want.
    for (const Node& other : nodes) {
      const Membership& membership = *core.log().membership();
      if (!node.leads() || (membership.priority(node.id) > 0 && !core.lacks_state())) break;
      if (membership.priority(other.id) > 0) transfer(node, other);
    }
  }
  drain(node);
}

void Simulation::finish_writes(Node& node) {
  while (!node.writes.empty() && node.writes.front().due <= now) {
    const Write write = node.writes.front();
    node.writes.pop_front();
    expect(write.entry.index <= node.base.index + node.entries.size() + 1, "a gap in the log");
    node.entries.resize(write.entry.index - node.base.index - 1);
    node.entries.push_back(write.entry);
    node.core->on_stored(write.entry.index, write.generation);
  }
}

void Simulation::apply(Node& node) {
  Consensus& core = *node.core;
  while (core.applied() < core.appliable() && !core.is_installing() && !core.lacks_state()) {
    const Entry& entry = entry_on_disk(node, core.applied() + 1);
    if (entry.index > history_.size()) history_.push_back(entry);
    const Entry& agreed = history_.at(entry.index - 1);
    expect(agreed.term == entry.term && agreed.payload == entry.payload, "applied entries differ");
    core.on_applied(entry.index);
  }
}

// The copy is taken at one time and installed at a later one, when it may no longer be needed.
void Simulation::copy_checkpoint(Node& node) {
  Consensus& core = *node.core;
  if (!node.download) {
    const Node* source = core.wants_checkpoint() ? find(core.leader()) : nullptr;
    if (source == nullptr || source->side != node.side || source->core->lacks_state()) return;
    node.download = source->core->log().base_at(source->core->applied());
  }
  if (!chance(5)) return;
  if (!core.is_installing() && !core.begin_install(*node.download)) return node.download.reset();
  if (core.stored() != core.log().last()) return;
  const LogBase base = *std::exchange(node.download, std::nullopt);
  if (!core.keeps_log()) {
    node.base = base;
    node.entries.clear();
  }
  node.flushed = base.index;
  core.end_install(base, now);
  ++checkpoints_installed;
}

void Simulation::check_leaders() {
  for (const Node& node : nodes) {
    if (!node.leads()) continue;
    const ServerId first = leaders_.emplace(node.core->term(), node.id).first->second;
    expect(first == node.id, "two leaders in one term");
  }
  for (const Node& node : nodes) {
    // As in Member, a lease counts once the leader has committed an entry of its own.
    if (!node.leads() || node.core->commit() < node.core->followers()->first_index()) continue;
    const bool is_newest = leaders_.rbegin()->first == node.core->term();
    expect(is_newest || node.core->lease_end() <= now, "a leader was elected during a lease");
  }
}

void Simulation::run(Millis duration) {
  run_until([] { return false; }, duration);
}

bool Simulation::run_until(const std::function<bool()>& is_done, Millis limit) {
  for (const Millis end = now + limit; now < end; step()) {
    if (is_done()) return true;
  }
  return false;
}

std::string Simulation::describe() const {
  std::string text;
  for (const Node& node : nodes) {
    if (!node.core) continue;
    const LogOutline& log = node.core->log();
    text += fmt::format(
        "{} #{}: role {}, term {}, log {}-{}/{}, commit {}, servers at {}:", node.host,
        static_cast<std::uint64_t>(node.id), static_cast<int>(node.core->role()), node.core->term(),
        log.base(), log.last(), log.last_term(), node.core->commit(), log.membership_index());
    for (const Server& server :
         log.membership() ? log.membership()->servers : std::vector<Server>()) {
      text += fmt::format(" #{}{}", static_cast<std::uint64_t>(server.id), server.voter ? "v" : "");
    }
    text += '\n';
  }
  return text;
}

bool Simulation::converge() {
  const auto has_converged = [this] {
    const Node* head = leader();
    if (head == nullptr) return false;
    const LogOutline& log = head->core->log();
    const auto is_in_step = [&](const Server& server) {
      const Node* node = find(server.id);
      return node != nullptr && node->core->applied() == log.last() &&
             node->core->log().last_term() == log.last_term();
    };
    expect(log.last() >= history_.size() || leaders_.rbegin()->first != log.last_term(),
           "the leader lacks an applied entry");
    return log.membership()->is_complete() &&
           std::ranges::all_of(log.membership()->servers, is_in_step);
  };
  return run_until(has_converged, 30'000);
}

}  // namespace ostraca::replication
