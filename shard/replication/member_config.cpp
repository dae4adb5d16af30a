#include <algorithm>

#include "server/log.h"
#include "server/net/peer.h"
#include "shard/replication/member.h"

namespace ostraca::replication {
namespace {

using std::chrono::milliseconds;

constexpr ErrorCode kInvalid = ErrorCode::kInvalidReplicaSetConfig;
constexpr ErrorCode kIncompatible = ErrorCode::kNewReplicaSetConfigurationIncompatible;
constexpr milliseconds kInitiateProbeTimeout(10'000);
constexpr milliseconds kProbeTimeout(2000);
constexpr milliseconds kStatusProbeTimeout(500);
// How long a command waits for the steps that follow its own.
constexpr milliseconds kSettleTimeout(5000);
// How long a forced change gives a primary to commit it in the ordinary, safe way.
constexpr milliseconds kForceCommitTimeout(2000);
// A forced change leaps ahead by a random amount of at least this, to get past any term or version
// that the members left behind may have reached, and to differ from another forced change.
constexpr std::uint64_t kForcedLeap = 10'000;

std::uint64_t random_leap() { return kForcedLeap + random_bits() % (9 * kForcedLeap); }

std::vector<std::string> hosts_of(const SetConfig& config) {
  std::vector<std::string> hosts;
  for (const MemberConfig& member : config.members) hosts.push_back(member.host);
  return hosts;
}

// Host names say little: only an answer from this very process shows which member it is.
const Probe& find_self(std::span<const Probe> probes, std::uint64_t process, ErrorCode code) {
  const Probe* self = nullptr;
  for (const Probe& probe : probes) {
    if (!probe.standing) continue;
    for (const Probe& other : std::span(probes.data(), &probe)) {
      if (!other.standing || other.standing->server != probe.standing->server) continue;
      fail(code, "{} and {} are the same member", other.host, probe.host);
    }
    if (probe.standing->process == process) self = &probe;
  }
  if (self == nullptr) fail(code, "No host described in the new configuration maps to this node");
  return *self;
}

void check_recruit(const Probe& probe, const SetConfig& config) {
  const Standing& standing = *probe.standing;
  if (standing.set_name != config.name) {
    fail(kIncompatible, "{} was not started with --replSet {}", probe.host, config.name);
  }
  if (standing.configsvr != config.configsvr) {
    fail(kIncompatible, "{} {} a config server", probe.host, standing.configsvr ? "is" : "is not");
  }
  if (standing.set_id == config.id) return;
  if (standing.set_id != ObjectId() || standing.is_initiating) {
    fail(kIncompatible, "{} belongs to another replica set of the same name", probe.host);
  }
  if (standing.has_data) {
    fail(ErrorCode::kCannotInitializeNodeWithData, "{} has data already", probe.host);
  }
}

void check_recruits(std::span<const Probe> probes, const Probe& self, const SetConfig& config) {
  for (const Probe& probe : probes) {
    if (&probe != &self && probe.standing) check_recruit(probe, config);
  }
}

// Members that join get their vote only once they have caught up, so they do not count here.
void check_quorum(const SetConfig& config, const Membership& old, std::span<const Probe> probes) {
  int margin = 0;
  std::string failures;
  for (const Probe& probe : probes) {
    const Server* server = old.find(probe.host);
    if (!config.find(probe.host)->votes) continue;
    if (probe.standing) {
      ++margin;
    } else if (server != nullptr && server->voter) {
      --margin;
      failures += fmt::format("; {}: {}", probe.host, probe.failure);
    }
  }
  if (margin > 0) return;
  fail(ErrorCode::kNodeNotFound, "Quorum check failed because not enough voting nodes responded{}",
       failures);
}

void check_successor_config(const SetConfig& config, const SetConfig& old) {
  if (config.id != old.id) {
    fail(kIncompatible, "New and old configurations differ in replica set ID");
  }
  for (const MemberConfig& member : config.members) {
    const MemberConfig* before = old.find(member.host);
    if (before == nullptr || before->id == member.id) continue;
    fail(kIncompatible, "{} has the _id {}, which cannot change", member.host, before->id);
  }
}

// The servers that answered, and for the other hosts those that `old` knows.
Membership bind_servers(SetConfig config, std::span<const Probe> probes, const Membership* old) {
  Membership bound{.config = std::move(config)};
  const auto add = [&bound](ServerId id, const std::string& host, bool may_vote) {
    if (bound.find(id) != nullptr) return;
    bound.servers.push_back({id, host, may_vote && bound.config.find(host)->votes});
  };
  for (const Probe& probe : probes) {
    if (probe.standing) add(probe.standing->server, probe.host, true);
  }
  for (const Probe& probe : probes) {
    const Server* known = old != nullptr && !probe.standing ? old->find(probe.host) : nullptr;
    if (known != nullptr) add(known->id, probe.host, known->voter);
  }
  return bound;
}

// The member on which a forced change loses least.
const Probe& best_to_force(std::span<const Probe> probes, const Probe& self) {
  const auto rank = [](const Probe& probe) {
    const Standing& standing = *probe.standing;
    return std::tuple(standing.last_term, standing.last, standing.state == MemberState::kPrimary);
  };
  const Probe* best = &self;
  for (const Probe& probe : probes) {
    if (!probe.standing || probe.standing->config_version == 0) continue;
    if (rank(probe) > rank(*best)) best = &probe;
  }
  return *best;
}

}  // namespace

// A member may be seeded with a copy of another's folder, which includes that member's identity.
void Member::check_identity() {
  if (!folder_.has_moved()) return;
  const MembershipPtr membership = core_->log().membership();
  const ServerId id = core_->self();
  const Server* original = membership && !membership->lone ? membership->find(id) : nullptr;
  bool is_copy = false;
  net::Event answered;
  const auto ask = [&] {
    try {
      net::open_stream(net::Address::parse(original->host), greeting().to_command(kIdentityCommand),
                       net::Clock::now() + kProbeTimeout);
    } catch (const Error& error) {
      is_copy = error.code() == ErrorCode::kDuplicateKey;
    }
    answered.set();
  };
  if (original != nullptr && tasks_.spawn(loop_, ask)) answered.wait();
  if (is_copy) log::info("the data folder is a copy of that of {}", original->host);
  const std::lock_guard lock(mutex_);
  folder_.settle_in(is_copy);
  core_.emplace(folder_.recovered(), random_bits(), now_millis());
}

void Member::refuse_twin(const Greeting& caller) {
  const std::lock_guard lock(mutex_);
  if (caller.server != core_->self() || caller.process == process_id_) return;
  fail(ErrorCode::kDuplicateKey, "the caller has this member's identity");
}

std::string Member::own_host() const {
  net::Address address = options_.address;
  const bool is_wildcard =
      address.host.empty() || address.host == "0.0.0.0" || address.host == "::";
  if (is_wildcard) address.host = net::host_name();
  return address.to_string();
}

// With the mutex held.
void Member::initiate_lone() {
  const MembershipPtr old = core_->log().membership();
  const Server self{.id = core_->self(), .host = own_host(), .voter = true};
  if (old && old->find(self.id) != nullptr && old->find(self.host) != nullptr) return;
  if (!old && core_->commit() > 0) {
    log::warning("the data has no log; it lacks any write made after it was last flushed");
  }
  SetConfig config{.name = set_name_,
                   .version = old ? old->config.version + 1 : 1,
                   .configsvr = options_.configsvr,
                   .members = {{.host = self.host}},
                   .id = old ? old->config.id : ObjectId::generate()};
  core_->impose({.config = std::move(config), .servers = {self}, .lone = true}, 1, now_millis());
}

SetConfig Member::parse_config(DocumentView document) const {
  SetConfig config = SetConfig::parse(document);
  if (config.name != set_name_) {
    fail(kInvalid, "the configuration names the set {}, but the command line names {}", config.name,
         set_name_);
  }
  if (config.configsvr && !options_.configsvr) {
    fail(kInvalid, "Nodes being used for config servers must be started with the --configsvr flag");
  }
  if (document.has("configsvr") && config.configsvr != options_.configsvr) {
    fail(kInvalid, "a config server's replica set must have configsvr: true");
  }
  config.configsvr = options_.configsvr;
  return config;
}

void Member::impose(Membership next, Term term_step, Lock& lock) {
  if (core_->is_installing()) {
    fail(ErrorCode::kConflictingOperationInProgress, "this member is installing a checkpoint");
  }
  const Term term = core_->term();
  core_->impose(std::move(next), std::max(term, newest_epoch_) - term + term_step, now_millis());
  transport_.reset();
  is_dormant_ = false;
  is_evicted_ = false;
  ready_index_ = core_->commit();
  settle_and_relock(lock);
}

Document Member::initiate(std::optional<DocumentView> document) {
  const std::string host = own_host();
  const Document made_up{{"_id", set_name_},
                         {"members", Array{Document{{"_id", 0}, {"host", host}}}}};
  Lock lock = enter();
  if (membership_) fail(ErrorCode::kAlreadyInitialized, "already initialized");
  if (is_initiating_) {
    fail(ErrorCode::kConfigurationInProgress, "replSetInitiate is already running on this node");
  }
  SetConfig config = parse_config(document.value_or(made_up));
  if (config.version != 1) fail(kInvalid, "the first configuration must have version 1");
  // The other members may replay the lone set's entries, and must not take them for another set's.
  if (is_dormant_) config.id = core_->log().membership()->config.id;
  if (config.id == ObjectId()) config.id = ObjectId::generate();
  // Of two members that are initiated at once, at least one sees the other's flag and gives up.
  is_initiating_ = true;
  lock.unlock();
  try {
    std::vector<Probe> probes = {{.host = host, .standing = standing()}};
    if (document) probes = probe_hosts(hosts_of(config), kInitiateProbeTimeout);
    check_recruits(probes, find_self(probes, process_id_, kInvalid), config);
    for (const Probe& probe : probes) {
      if (probe.standing) continue;
      fail(ErrorCode::kNodeNotFound, "replSetInitiate quorum check failed: {} did not answer: {}",
           probe.host, probe.failure);
    }
    lock = enter();
    if (membership_) fail(ErrorCode::kAlreadyInitialized, "already initialized");
    impose(bind_servers(std::move(config), probes, nullptr), 1, lock);
    is_initiating_ = false;
  } catch (const Error&) {
    if (!lock.owns_lock()) lock.lock();
    is_initiating_ = false;
    throw;
  }
  changed_.wait_for(
      lock, [this] { return description_.primary != kNobody; }, net::Clock::now() + kSettleTimeout);
  if (document) return {};
  return {{"info2", "no configuration specified. Using a default configuration for the set"},
          {"me", host}};
}

void Member::reconfigure(DocumentView document, bool force) {
  Lock lock = enter();
  const MembershipPtr old = membership_;
  lock.unlock();
  require_config(old);
  if (old->lone) fail(ErrorCode::kNoReplicationEnabled, "not running with --replSet");
  if (!force && state_ != MemberState::kPrimary) {
    fail(ErrorCode::kNotWritablePrimary,
         "replSetReconfig should only be run on a writable PRIMARY");
  }
  SetConfig config = parse_config(document);
  if (config.id == ObjectId()) config.id = old->config.id;
  check_successor_config(config, old->config);
  if (!force && config.version <= old->config.version) {
    fail(kIncompatible, "New replica set configuration version must be greater than {}, not {}",
         old->config.version, config.version);
  }

  const std::vector<Probe> probes = probe_hosts(hosts_of(config), kProbeTimeout);
  const Probe& self = find_self(probes, process_id_, ErrorCode::kNodeNotFound);
  check_recruits(probes, self, config);
  if (force) return force_reconfigure(std::move(config), probes, self);
  if (config.find(self.host)->priority == 0) {
    fail(ErrorCode::kNodeNotElectable, "this node, the primary, must stay electable");
  }
  check_quorum(config, *old, probes);
  if (!reconfigure_as_primary(config, probes, net::kNever)) {
    fail(ErrorCode::kInterruptedDueToReplStateChange, "the primary stepped down during the change");
  }
}

// False if the leadership or the time ran out first.
bool Member::reconfigure_as_primary(const SetConfig& config, std::span<const Probe> probes,
                                    net::Deadline deadline) {
  Lock lock = enter();
  const Term term = core_->term();
  const auto wait_until = [&](FunctionRef<bool()> is_done, net::Deadline limit) {
    const auto is_over = [&] { return !is_leading(term) || is_done(); };
    return changed_.wait_for(lock, is_over, limit) && is_leading(term);
  };
  if (!wait_until([this] { return core_->can_change_membership(); }, deadline)) return false;
  if (config.version <= membership_->config.version) {
    fail(kIncompatible, "the configuration has meanwhile changed to version {}",
         membership_->config.version);
  }
  Membership next = *membership_;
  next.config = config;
  // A server that answers under a new name keeps its place and its vote.
  for (const Probe& probe : probes) {
    if (!probe.standing || next.find(probe.host) != nullptr) continue;
    const auto server = std::ranges::find(next.servers, probe.standing->server, &Server::id);
    if (server != next.servers.end()) server->host = probe.host;
  }
  core_->change_membership(next);
  const Index index = core_->log().last();
  settle_and_relock(lock);
  // The change may hand the leadership on as soon as it is committed.
  wait_until([&] { return core_->commit() >= index; }, deadline);
  if (core_->commit() < index || core_->log().term_at(index) != term) return false;

  // A user who has removed a voter may stop it as soon as this returns.
  const auto has_lost_vote = [this](const Server& server) {
    const MemberConfig* member = membership_->member(server.id);
    return server.voter && (member == nullptr || !member->votes);
  };
  const auto is_settled = [&] {
    return core_->can_change_membership() &&
           std::ranges::none_of(membership_->servers, has_lost_vote);
  };
  const net::Deadline limit = net::Clock::now() + kSettleTimeout;
  return wait_until(is_settled, std::min(limit, deadline)) || deadline == net::kNever;
}

void Member::force_reconfigure(SetConfig config, std::span<const Probe> probes, const Probe& self) {
  const Probe& best = best_to_force(probes, self);
  if (&best != &self && state_ != MemberState::kPrimary) {
    const Document command{
        {"replSetReconfig", config.to_document(0)}, {"force", true}, {"$db", "admin"}};
    net::call(net::Address::parse(best.host), command, net::Clock::now() + 4 * kSettleTimeout);
    return;
  }
  const std::int64_t version = std::max(config.version, self.standing->config_version);
  config.version = version + static_cast<std::int64_t>(random_leap());
  // An entry that cannot be read back must never reach the log.
  config = SetConfig::parse(config.to_document(0));
  if (reconfigure_as_primary(config, probes, net::Clock::now() + kForceCommitTimeout)) return;

  log::warning("forcing a configuration; writes that only the members left out have are lost");
  Lock lock = enter();
  impose(bind_servers(std::move(config), probes, membership_.get()), random_leap(), lock);
  const Index index = core_->log().last();
  changed_.wait_for(lock, [&] { return core_->stored() >= std::min(index, core_->log().last()); });
}

Document Member::config_reply(bool with_commitment) {
  const Lock lock = enter();
  require_config(membership_);
  if (with_commitment && state_ != MemberState::kPrimary) {
    fail(ErrorCode::kNotWritablePrimary, "commitmentStatus is only supported on primary");
  }
  const Term term = core_->log().term_at(core_->log().membership_index());
  const Value is_committed = core_->can_change_membership();
  return {{"config", membership_->config.to_document(term)},
          {"commitmentStatus", with_commitment ? is_committed : Value()}};
}

Document Member::status() {
  const Description set = description();
  require_config(set.membership);
  const MemberConfig* self = set.membership->member(set.self);
  if (self == nullptr || set.state == MemberState::kRemoved) {
    fail(kInvalid, "Our replica set config is invalid or we are not a member of it");
  }
  std::vector<std::string> hosts = hosts_of(set.membership->config);
  std::erase(hosts, self->host);
  std::vector<Probe> probes = probe_hosts(hosts, kStatusProbeTimeout);
  for (Probe& probe : probes) {
    if (probe.standing) probe.failure = transport_.last_failure(probe.host);
  }
  const auto position = self - set.membership->config.members.data();
  probes.insert(probes.begin() + position, {.host = self->host, .standing = standing()});
  return set.status(probes);
}

Standing Member::standing() {
  const ClusterTime applied_time = machine_.applied_time();
  const std::lock_guard lock(mutex_);
  const LogOutline& log = core_->log();
  // Before start(), nothing has been taken over from the log yet.
  const Membership* membership = is_dormant_ ? nullptr : log.membership().get();
  return {.process = process_id_,
          .server = core_->self(),
          .set_name = options_.set_name,
          .set_id = membership != nullptr ? membership->config.id : set_id_,
          .configsvr = options_.configsvr,
          .has_data = log.last() > 0,
          .is_initiating = is_initiating_,
          .state = state_,
          .last_term = log.last_term(),
          .last = log.last(),
          .applied_time = applied_time,
          .config_version = membership != nullptr ? membership->config.version : 0,
          .config_term = log.term_at(log.membership_index()),
          .uptime_seconds = (now_millis() - started_at_) / 1000};
}

// With the mutex held.
void Member::check_caller(const Greeting& caller) {
  if (caller.set_name != options_.set_name || options_.set_name.empty()) {
    fail(ErrorCode::kInconsistentReplicaSetNames, "it was not started with --replSet {}",
         caller.set_name);
  }
  if (caller.configsvr != options_.configsvr) fail(kInvalid, "only one of us is a config server");
  if (caller.server == core_->self() || caller.server == kNobody) {
    fail(kInvalid, "it has the same identity as the caller");
  }
  if (set_id_ == ObjectId() && !is_initiating_) {
    if (core_->log().last() > 0) {
      fail(ErrorCode::kCannotInitializeNodeWithData, "it has data of its own, and cannot join");
    }
    set_id_ = caller.set_id;
  }
  if (caller.set_id != set_id_) fail(kInvalid, "it belongs to another set of the same name");
}

std::function<void(net::Socket)> Member::admit_stream(const Greeting& caller) {
  Lock lock = enter();
  check_caller(caller);
  if (membership_) {
    const bool is_listed = membership_->find(caller.server) != nullptr;
    const bool is_outdated = caller.epoch < newest_epoch_;
    // A caller that is unknown and not behind may be a leader that joined while this member slept.
    const bool is_behind = caller.epoch == membership_->epoch && caller.last < core_->commit() &&
                           core_->log().membership_index() <= core_->commit();
    if (!is_listed && (is_outdated || is_behind)) {
      fail(ErrorCode::kNodeNotFound, "the caller is no longer a member of the set");
    }
    if (is_outdated) fail(ErrorCode::kStaleTerm, "the caller has missed a forced reconfiguration");
  }
  if (membership_ && caller.epoch > newest_epoch_) {
    // While it still heard the old leader, this member would never vote for the new one.
    newest_epoch_ = caller.epoch;
    transport_.reset();
  }
  const ServerId self = core_->self();
  const std::uint64_t generation = transport_.generation();
  settle(lock);
  return [this, caller, self, generation](net::Socket socket) {
    transport_.accept(std::move(socket), caller, self, generation);
  };
}

std::function<void(net::Socket)> Member::admit_checkpoint_reader(const Greeting& caller) {
  const Lock lock = enter();
  check_caller(caller);
  if (core_->followers() == nullptr || membership_->find(caller.server) == nullptr) {
    fail(ErrorCode::kNotWritablePrimary, "not the caller's leader");
  }
  if (core_->lacks_state()) fail(ErrorCode::kNotWritablePrimary, "it has no data to send");
  return [this](net::Socket socket) {
    tasks_.spawn(loop_, [this, shared = std::make_shared<net::Socket>(std::move(socket))] {
      serve_checkpoint(*shared);
    });
  };
}

}  // namespace ostraca::replication
