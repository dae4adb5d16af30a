#include "server/cluster/replica_set_monitor.h"

#include <algorithm>

#include "proto/fields.h"
#include "server/log.h"

namespace ostraca::cluster {
namespace {

using Role = MemberState::Role;
using std::chrono::milliseconds;

// A member whose hello is this late is taken for frozen.
constexpr milliseconds kSilenceLimit{5000};
// The same for a primary that has been replaced, whose callers are better off trying again.
constexpr milliseconds kDeposedSilenceLimit{250};
// A member that is this slow over a probe is left out of the reads that can do without it.
constexpr milliseconds kProbePatience{500};
constexpr milliseconds kProbePause{100};
// How often a member that is down is tried: while commands are waiting, and otherwise.
constexpr milliseconds kUrgentPause{20};
constexpr milliseconds kIdlePause{1000};

Document hello_command(DocumentView known_version) {
  Builder command;
  command.add("hello", 1);
  if (!known_version.empty()) {
    command.add("topologyVersion", known_version);
    command.add("maxAwaitTimeMS", std::int64_t{milliseconds(kMonitorInterval).count()});
  }
  return command.add("$db", "admin").finish();
}

Date last_write_of(const Fields& hello) {
  const Value date = hello.document_or_empty("lastWrite")["lastWriteDate"];
  return date.type() == Type::kDate ? date.as_date() : Date();
}

}  // namespace

ReplicaSetMonitor::ReplicaSetMonitor(const ConnectionString& seeds, net::Loop& loop)
    : set_name_(seeds.set_name), loop_(loop) {
  add_seeds(seeds.hosts);
}

void ReplicaSetMonitor::add_seeds(std::span<const net::Address> hosts) {
  const std::lock_guard lock(mutex_);
  for (const net::Address& host : hosts) enlist(host);
}

void ReplicaSetMonitor::retire() {
  const std::lock_guard lock(mutex_);
  retired_ = true;
  primary_ = nullptr;
  for (Member& member : members_) member.state.role = Role::kUnusable;
  changed_.notify_all();
}

ConnectionString ReplicaSetMonitor::connection_string() const {
  ConnectionString current{.set_name = set_name_};
  const std::lock_guard lock(mutex_);
  for (const Member& member : members_) {
    if (member.listed) current.hosts.push_back(member.address);
  }
  std::sort(current.hosts.begin(), current.hosts.end());
  return current;
}

const net::Address* ReplicaSetMonitor::try_select(const ReadPreference& preference) {
  if (preference.mode == ReadPreference::Mode::kPrimary) {
    const Member* primary = primary_.load(std::memory_order_acquire);
    return primary == nullptr ? nullptr : &primary->address;
  }
  const std::lock_guard lock(mutex_);
  return pick(preference);
}

const net::Address* ReplicaSetMonitor::select(const ReadPreference& preference,
                                              net::Deadline deadline) {
  std::unique_lock lock(mutex_);
  wanted_.notify_all();
  const net::Address* chosen = nullptr;
  const auto found = [&] {
    chosen = pick(preference);
    return chosen != nullptr || retired_;
  };
  changed_.wait_for(lock, found, deadline);
  return chosen;
}

const net::Address* ReplicaSetMonitor::select_rival(const ReadPreference& preference,
                                                    const net::Address* chosen) {
  const std::lock_guard lock(mutex_);
  if (preference.mode == ReadPreference::Mode::kPrimaryPreferred && primary_ != nullptr) {
    return nullptr;
  }
  return pick(preference, chosen);
}

bool ReplicaSetMonitor::is_silent(const net::Address* host) {
  const net::Deadline now = net::Clock::now();
  const std::lock_guard lock(mutex_);
  Member& member =
      *std::ranges::find(members_, host, [](const Member& known) { return &known.address; });
  if (member.owes_answer) return now - member.probed_at > kProbePatience;
  if (now - member.probed_at < kProbePause) return false;
  member.probed_at = now;
  member.owes_answer = true;
  tasks_.spawn(loop_, [this, &member] { probe(member); });
  return false;
}

bool ReplicaSetMonitor::is_down() const {
  const std::lock_guard lock(mutex_);
  return primary_ == nullptr && std::ranges::any_of(members_, &Member::unreachable);
}

// By its deadline, watch() has given the member up too.
void ReplicaSetMonitor::probe(Member& member) {
  try {
    net::call(member.address, hello_command({}),
              net::Clock::now() + kMonitorInterval + kSilenceLimit);
  } catch (const Error& error) {
    log::debug("{} did not answer a probe: {}", member.address.to_string(), error.what());
  }
  const std::lock_guard lock(mutex_);
  member.owes_answer = false;
}

void ReplicaSetMonitor::pause_after(const net::Address* failed, net::Deadline deadline) {
  std::unique_lock lock(mutex_);
  wanted_.notify_all();
  const Member* const before = primary_;
  if (before != nullptr && &before->address == failed) {
    changed_.wait_for(lock, [&] { return primary_ != before; }, deadline);
  } else if (std::any_of(members_.begin(), members_.end(), [failed](const Member& member) {
               return &member.address == failed && member.state.role == Role::kSecondary;
             })) {
    // It could be picked again at once.
    changed_.wait(lock, deadline);
  }
}

const net::Address* ReplicaSetMonitor::pick(const ReadPreference& preference,
                                            const net::Address* except) {
  static const MemberState unusable;
  std::vector<const MemberState*> states;
  for (const Member& member : members_) {
    states.push_back(&member.address == except ? &unusable : &member.state);
  }
  const std::vector<std::size_t> suitable = suitable_members(states, preference);
  if (suitable.empty()) return nullptr;
  // A rival takes no turn, or of two members the same one would always be first.
  const std::size_t turn = except == nullptr ? turn_++ : turn_;
  return &members_[suitable[turn % suitable.size()]].address;
}

ReplicaSetMonitor::Member& ReplicaSetMonitor::enlist(const net::Address& address) {
  const auto found = std::find_if(members_.begin(), members_.end(),
                                  [&](const Member& member) { return member.address == address; });
  Member& member = found == members_.end() ? members_.emplace_back(Member{address}) : *found;
  member.listed = true;
  if (!member.watched) member.watched = tasks_.spawn(loop_, [this, &member] { watch(member); });
  return member;
}

void ReplicaSetMonitor::watch(Member& member) {
  Document version;
  while (true) {
    version = ask(member, version);
    if (version.empty()) pause_unreachable();
    const std::lock_guard lock(mutex_);
    // A seed may be another name for the primary. It serves until the listed name has answered.
    if (retired_ || (!member.listed && primary_ != &member)) {
      member.state.role = Role::kUnusable;
      member.election_id.clear();
      member.watched = false;
      return;
    }
  }
}

// Returns the member's topologyVersion, or nothing if it gave none.
Document ReplicaSetMonitor::ask(Member& member, DocumentView known_version) {
  const net::Deadline due =
      net::Clock::now() + (known_version.empty() ? net::Duration() : kMonitorInterval);
  try {
    const Document hello =
        net::call(member.address, hello_command(known_version), due + kSilenceLimit);
    const std::lock_guard lock(mutex_);
    member.state.heard_at = net::Clock::now();
    // An early answer says nothing about the distance.
    if (member.state.heard_at >= due) {
      member.state.round_trip = (member.state.round_trip + (member.state.heard_at - due)) / 2;
    }
    take_hello(member, hello);
    return Document(Fields(hello, "hello").document_or_empty("topologyVersion"));
  } catch (const Error& error) {
    net::check_interrupt();
    if (error.code() == ErrorCode::kNetworkTimeout) net::disconnect(member.address);
    const std::lock_guard lock(mutex_);
    if (member.state.role != Role::kUnusable) {
      log::info("Lost {} of {}: {}", member.address.to_string(), set_name_, error.what());
    }
    take_hello(member, {});
    return {};
  }
}

void ReplicaSetMonitor::pause_unreachable() {
  net::sleep_for(kUrgentPause);
  std::unique_lock lock(mutex_);
  if (!changed_.has_waiters()) wanted_.wait(lock, net::Clock::now() + kIdlePause);
}

void ReplicaSetMonitor::take_hello(Member& member, DocumentView hello) {
  if (retired_) return;
  const Fields fields(hello, "hello");
  member.unreachable = hello.empty();
  member.state.role = Role::kUnusable;
  member.election_id.clear();
  const bool in_set = fields.string_or("setName", {}) == set_name_;
  if (in_set) {
    member.state.tags = Document(fields.document_or_empty("tags"));
    member.state.last_write = last_write_of(fields);
    if (fields.flag("isWritablePrimary")) {
      member.election_id = fields.required("electionId", Type::kObjectId).bytes();
    } else if (fields.flag("secondary") && !fields.flag("hidden")) {
      member.state.role = Role::kSecondary;
    }
  }
  choose_primary();
  if (in_set && (primary_ == nullptr || primary_ == &member)) {
    take_hosts(hello, primary_ == &member);
  }
  changed_.notify_all();
}

// Only the primary's list may take members away: another's can be out of date.
void ReplicaSetMonitor::take_hosts(DocumentView hello, bool authoritative) {
  std::vector<net::Address> hosts;
  for (const std::string_view list : {"hosts", "passives"}) {
    for (const std::string_view host : Fields(hello, "hello").strings(list)) {
      hosts.push_back(net::Address::parse(host));
    }
  }
  if (authoritative && !hosts.empty()) {
    for (Member& member : members_) member.listed = false;
  }
  for (const net::Address& host : hosts) enlist(host);
}

void ReplicaSetMonitor::choose_primary() {
  Member* best = nullptr;
  for (Member& member : members_) {
    if (member.election_id.empty()) continue;
    member.state.role = Role::kUnusable;
    if (best == nullptr ||
        std::tie(member.election_id, member.listed) > std::tie(best->election_id, best->listed)) {
      best = &member;
    }
  }
  const Member* const before = primary_.exchange(best);
  if (best == nullptr) return;
  best->state.role = Role::kPrimary;
  if (best == before) return;
  log::info("The primary of {} is {}", set_name_, best->address.to_string());
  if (before != nullptr && !before->election_id.empty()) {
    tasks_.spawn(loop_, [this, before] { check_deposed(before->address); });
  }
}

// It was replaced without saying that it had stepped down. If that news is merely on its way, its
// calls are better left to finish.
void ReplicaSetMonitor::check_deposed(const net::Address& address) {
  try {
    net::call(address, hello_command({}), net::Clock::now() + kDeposedSilenceLimit);
  } catch (const Error&) {
    net::check_interrupt();
    net::disconnect(address);
  }
}

}  // namespace ostraca::cluster
