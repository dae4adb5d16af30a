#include "shard/replication/replica.h"

#include "server/commands/command.h"
#include "server/commands/context.h"
#include "server/process/disk_space.h"
#include "shard/replication/member.h"

namespace ostraca::replication {
namespace {

// Leaves room for the other entries of its message.
constexpr std::size_t kMaxProposalBytes = kMaxFrameBytes / 2;
constexpr std::int64_t kDefaultStepDownSeconds = 60;
constexpr std::int64_t kDefaultCatchUpSeconds = 10;

// Every write has reached a majority's disks and the primary's state before it is acknowledged.
bool is_always_met(Value w) {
  if (w.is_number()) return w.to_long() <= 1;
  return w.is_nullish() || (w.is_string() && w.as_string() == "majority");
}

Millis to_millis(std::int64_t seconds) {
  return std::min<std::int64_t>(seconds, std::numeric_limits<std::int32_t>::max()) * 1000;
}

Document run_initiate(Member& member, Context& /*context*/, const Arguments& args) {
  const Value config = args.subject();
  if (!config.is_document() || config.as_document().empty()) return member.initiate(std::nullopt);
  return member.initiate(config.as_document());
}

Document run_reconfig(Member& member, Context& /*context*/, const Arguments& args) {
  member.reconfigure(args.document(args.name()), args.flag("force"));
  return {};
}

Document run_step_down(Member& member, Context& /*context*/, const Arguments& args) {
  const bool force = args.flag("force");
  std::int64_t seconds = args.subject().is_number() ? args.subject().to_long() : 0;
  if (seconds == 0) seconds = kDefaultStepDownSeconds;
  if (seconds < 0) fail(ErrorCode::kBadValue, "stepdown period must be a positive integer");
  const std::int64_t catch_up = args.optional_count("secondaryCatchUpPeriodSecs")
                                    .value_or(force ? 0 : kDefaultCatchUpSeconds);
  if (seconds < catch_up) {
    fail(ErrorCode::kBadValue, "stepdown period must be longer than secondaryCatchUpPeriodSecs");
  }
  member.step_down(to_millis(seconds), to_millis(catch_up), force);
  return {};
}

Document run_step_up(Member& member, Context& /*context*/, const Arguments& /*args*/) {
  member.step_up();
  return {};
}

Document run_freeze(Member& member, Context& /*context*/, const Arguments& args) {
  const std::int64_t seconds = std::max<std::int64_t>(args.integer(args.name()), 0);
  member.freeze(to_millis(seconds));
  if (seconds == 0) return {{"info", "unfreezing"}};
  return {};
}

Document run_get_status(Member& member, Context& /*context*/, const Arguments& /*args*/) {
  return member.status();
}

Document run_get_config(Member& member, Context& /*context*/, const Arguments& args) {
  return member.config_reply(args.flag("commitmentStatus"));
}

Document run_probe(Member& member, Context& /*context*/, const Arguments& /*args*/) {
  return member.standing().encode();
}

Document run_check_identity(Member& member, Context& /*context*/, const Arguments& args) {
  member.refuse_twin(Greeting::decode(args.all()));
  return {};
}

Document run_stream(Member& member, Context& context, const Arguments& args) {
  context.take_over(member.admit_stream(Greeting::decode(args.all())));
  return {};
}

Document run_checkpoint(Member& member, Context& context, const Arguments& args) {
  context.take_over(member.admit_checkpoint_reader(Greeting::decode(args.all())));
  return {};
}

constexpr Field kReconfigFields[] = {{.name = "force", .type = FieldType::kFlag}};
constexpr Field kStepDownFields[] = {
    {.name = "force", .type = FieldType::kFlag},
    {.name = "secondaryCatchUpPeriodSecs", .type = FieldType::kNumber}};
// A transfer never has a dry run, and no status is kept of an initial sync.
constexpr Field kStepUpFields[] = {{.name = "skipDryRun", .type = FieldType::kFlag}};
constexpr Field kGetStatusFields[] = {{.name = "forShell", .type = FieldType::kFlag},
                                      {.name = "initialSync", .type = FieldType::kFlag}};
constexpr Field kGetConfigFields[] = {{.name = "commitmentStatus", .type = FieldType::kFlag}};

constexpr Privilege kConfigure(Action::kReplSetConfigure, Scope::kCluster);
constexpr Privilege kChangeState(Action::kReplSetStateChange, Scope::kCluster);
constexpr Privilege kInternal(Action::kInternal, Scope::kCluster);

constexpr Command<Member> kCommands[] = {
    {.name = "replSetInitiate",
     .help = "Forms a replica set.",
     .privilege = kConfigure,
     .run = run_initiate},
    {.name = "replSetReconfig",
     .help = "Changes a replica set's members and settings.",
     .privilege = kConfigure,
     .fields = kReconfigFields,
     .run = run_reconfig},
    {.name = "replSetStepDown",
     .help = "Hands the primary's role to another member.",
     .privilege = kChangeState,
     .fields = kStepDownFields,
     .run = run_step_down},
    {.name = "replSetStepUp",
     .help = "Makes this member the primary.",
     .privilege = kChangeState,
     .fields = kStepUpFields,
     .run = run_step_up},
    {.name = "replSetFreeze",
     .help = "Keeps this member from becoming primary for some seconds.",
     .privilege = kChangeState,
     .run = run_freeze},
    {.name = "replSetGetStatus",
     .help = "Reports the state of every member.",
     .privilege = {Action::kReplSetGetStatus, Scope::kCluster},
     .fields = kGetStatusFields,
     .run = run_get_status},
    {.name = "replSetGetConfig",
     .help = "Returns the replica set's configuration.",
     .privilege = {Action::kReplSetGetConfig, Scope::kCluster},
     .fields = kGetConfigFields,
     .run = run_get_config},
    {.name = kProbeCommand,
     .help = "Tells another member who this one is.",
     .privilege = kInternal,
     .run = run_probe},
    {.name = kIdentityCommand,
     .help = "Fails if the caller runs on a copy of this member's data folder.",
     .privilege = kInternal,
     .run = run_check_identity},
    {.name = kStreamCommand,
     .help = "Turns this connection into one for replication.",
     .privilege = kInternal,
     .run = run_stream},
    {.name = kCheckpointCommand,
     .help = "Sends a copy of the data over this connection.",
     .privilege = kInternal,
     .run = run_checkpoint},
};

}  // namespace

Replica::Replica(ReplicaOptions options, StateMachine& machine)
    : impl_(new Impl{Member(std::move(options), machine)}) {}

Replica::~Replica() { stop(); }

void Replica::start() { impl_->member.start(); }

void Replica::stop() { impl_->member.stop(); }

void Replica::propose(Term term, std::string_view bytes) {
  if (bytes.size() > kMaxProposalBytes) {
    fail(ErrorCode::kTransactionTooLarge, "a write of {} bytes is too large to log", bytes.size());
  }
  if (!impl_->member.proposals().add(term, bytes)) {
    fail(ErrorCode::kNotWritablePrimary, "not primary");
  }
}

void Replica::flush() { impl_->member.flush(); }

void Replica::confirm_primary(Term term) { impl_->member.confirm_primary(term); }

void Replica::require_disk_room() const {
  disk::require_room();
  if (!impl_->member.majority_lacks_room()) return;
  fail(ErrorCode::kOutOfDiskSpace,
       "Too few members of {} have room on their disks; reads, deletes and drops still work",
       set_name());
}

CommittedLog& Replica::committed_log() { return impl_->member.committed_log(); }

MemberState Replica::state() const { return impl_->member.state(); }

const std::string& Replica::set_name() const { return impl_->member.set_name(); }

std::string Replica::primary_address() const { return impl_->member.description().primary_host(); }

std::string Replica::connection_string() const {
  return impl_->member.description().connection_string();
}

void Replica::describe(Builder& out) const {
  impl_->member.description().add_to_hello(impl_->member.machine().applied_time(), out);
}

Document Replica::progress() const { return impl_->member.progress(); }

void Replica::check_write_concern(Value w) const {
  if (is_always_met(w)) return;
  const MembershipPtr membership = impl_->member.description().membership;
  if (!membership || membership->config.satisfies(w, [](const MemberConfig&) { return true; })) {
    return;
  }
  fail(ErrorCode::kUnsatisfiableWriteConcern, "Not enough data-bearing nodes");
}

bool Replica::wait_for_members(Value w, net::Deadline deadline) {
  if (is_always_met(w)) return true;
  check_write_concern(w);
  return impl_->member.wait_for_members(w, deadline);
}

void add_commands(CommandTable& table, Replica& replica) {
  table.add(kCommands, replica.impl().member);
}

}  // namespace ostraca::replication
