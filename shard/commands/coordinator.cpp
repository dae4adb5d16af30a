#include "shard/commands/coordinator.h"

#include "proto/fields.h"
#include "server/log.h"
#include "shard/transaction/sequencer.h"

namespace ostraca::shard {
namespace {

using namespace std::chrono_literals;
using cluster::RemoteReply;
using Stage = Ledger::Stage;
using State = TransactionTable::State;

constexpr auto kTendingPeriod = 100ms;
// A commit that has been under way for longer is probably not being worked on.
constexpr auto kCommitPatience = 500ms;
// A participant that misses an abort asks for it, or ends the transaction at its lifetime.
constexpr auto kAbortPatience = 2s;
constexpr std::size_t kMaxErrands = 256;

constexpr std::string_view kParticipantsField = "participants";

Document encode_participants(const std::vector<cluster::ShardEntry>& shards) {
  Builder out;
  out.open_array(kParticipantsField);
  for (const cluster::ShardEntry& shard : shards) out.push(shard.encode());
  return out.close().finish();
}

std::vector<cluster::ShardEntry> decode_participants(DocumentView stored) {
  std::vector<cluster::ShardEntry> shards;
  for (const DocumentView shard : Fields(stored, "decision").documents(kParticipantsField)) {
    shards.push_back(cluster::ShardEntry::decode(shard));
  }
  return shards;
}

// The part of the client's write concern that a majority's disks do not already meet.
Document further_concern(const WriteConcern& concern) {
  if (concern.members.is_missing() || concern.members.identical("majority")) return {};
  const std::int64_t millis = concern.timeout.value_or(0s) / 1ms;
  const Value members = concern.acknowledged() ? concern.members : Value(1);
  return {{"writeConcern", Document{{"w", members}, {"wtimeout", millis}}}};
}

}  // namespace

Coordinator::Coordinator(Engine& engine, net::Loop& loop)
    : engine_(engine), loop_(loop), shards_(engine.clock(), loop) {}

std::vector<RemoteReply> Coordinator::ask_all(const Shards& shards, DocumentView request,
                                              DocumentView extra) {
  std::vector<cluster::RemoteCommand> commands;
  commands.reserve(shards.size());
  for (const cluster::ShardEntry& shard : shards) {
    commands.emplace_back(shards_.add(shard),
                          cluster::RemoteRequest{.body = request, .extra = Document(extra)});
  }
  std::vector<RemoteReply> replies;
  replies.reserve(shards.size());
  for (cluster::RemoteCommand& command : commands) replies.push_back(command.wait());
  return replies;
}

void Coordinator::commit(Context& context, const cluster::CoordinateCommit& request) {
  {
    TransactionTable& table = engine_.transactions();
    const auto checkout = request.participants.empty()
                              ? table.abort(request.id, "its router did not come to commit it")
                              : table.end(request.id);
    if (checkout->state() == State::kOpen) decide(*checkout, request);
    if (checkout->state() == State::kAborted) announce_abort(request);
    if (checkout->state() != State::kCommitted) checkout->fail_not_open();
    context.last_write = checkout->stamp();
  }
  engine_.wait(context.last_write);
  if (const Ledger::Entry decided = engine_.ledger().find(request.id, Stage::kDecided)) {
    context.write_concern_error = announce_commit(*decided, further_concern(context.write_concern));
  }
}

// This shard does not prepare. Until its write set is stamped it can abort, and so can a failover,
// since the next primary has no record of the transaction.
void Coordinator::decide(TransactionTable::Checkout& checkout,
                         const cluster::CoordinateCommit& request) {
  Transaction& transaction = checkout.transaction();
  const cluster::PrepareTransaction prepare{request.id, request.coordinator,
                                            static_cast<std::int64_t>(transaction.term())};
  try {
    engine_.sequencer().wait_for_room();  // While no shard is prepared yet.
    for (const RemoteReply& reply : ask_all(request.participants, prepare.encode())) {
      reply.require_ok();
      if (reply.write_concern_error) throw Error(*reply.write_concern_error);
      engine_.clock().advance(cluster::PrepareTransaction::Reply::decode(reply.body).time);
    }
    const Document participants = encode_participants(request.participants);
    checkout.finish(State::kCommitted, transaction.commit(participants.view()));
  } catch (const Error& error) {
    checkout.abort(error.what());
  }
}

void Coordinator::announce_abort(const cluster::CoordinateCommit& request) {
  aborts_.spawn(*net::Loop::current(), [this, request] {
    try {
      const net::TimeLimit limit(net::Clock::now() + kAbortPatience);
      ask_all(request.participants, cluster::DecideTransaction{request.id}.encode());
    } catch (const Error& error) {
      log::debug("Not every participant has heard of an abort: {}", error.what());
    }
  });
}

std::optional<Error> Coordinator::announce_commit(const LoggedTransaction& decided,
                                                  DocumentView extra) {
  const Document request = cluster::DecideTransaction{decided.id, decided.committed_at}.encode();
  for (const RemoteReply& reply : ask_all(decode_participants(decided.details), request, extra)) {
    // Whatever went wrong there, the client must not take it for an abort.
    if (reply.error) {
      fail(ErrorCode::kHostUnreachable, "A shard has not yet confirmed the commit: {}",
           reply.error->what());
    }
    if (reply.write_concern_error) return reply.write_concern_error;
  }
  const std::lock_guard lock(mutex_);
  announced_.insert(decided.id);
  return std::nullopt;
}

void Coordinator::resolve(const LoggedTransaction& prepared) {
  const auto coordinator =
      cluster::ShardEntry::decode(Preparation::decode(prepared.details).coordinator);
  const Document reply = shards_.add(coordinator).run(cluster::AskDecision{prepared.id}.encode());
  const auto answer = cluster::AskDecision::Reply::decode(reply);
  engine_.wait(decide_prepared(engine_, prepared.id, answer.commit_time));
}

void Coordinator::run() {
  TransactionTable& table = engine_.transactions();
  std::set<TransactionId> running;  // The errands share this fiber's loop.
  net::TaskGroup errands;
  try {
    while (true) {
      const bool has_sessions = table.sweep();
      tend(errands, running);
      if (!has_sessions && engine_.ledger().empty()) table.wait_for_use();
      net::sleep_for(kTendingPeriod);
    }
  } catch (const Error&) {
    table.sweep();
    throw;
  }
}

void Coordinator::tend(net::TaskGroup& errands, std::set<TransactionId>& running) {
  try {
    log_leftovers();
  } catch (const Error& error) {
    // Writes are refused during a step-down, which may yet fail.
    if (error.code() != ErrorCode::kNotWritablePrimary) throw;
  }
  const net::Deadline overdue = net::Clock::now() - kCommitPatience;
  for (const Stage stage : {Stage::kPrepared, Stage::kDecided}) {
    for (const Ledger::Entry& entry : engine_.ledger().list(stage)) {
      if (entry->since > overdue || running.size() >= kMaxErrands) continue;
      if (!running.insert(entry->id).second) continue;
      errands.spawn(loop_, [this, entry, &running] {
        try {
          if (entry->stage == Stage::kPrepared) {
            resolve(*entry);
          } else {
            announce_commit(*entry);
          }
        } catch (const Error& error) {
          log::debug("A transaction of several shards is still unsettled: {}", error.what());
        }
        running.erase(entry->id);
      });
    }
  }
}

// If this is lost, the decisions are announced again, and the steps are listed again.
void Coordinator::log_leftovers() {
  Sequencer& sequencer = engine_.sequencer();
  const replication::Term term = sequencer.require_term();
  WriteSetBuilder writes;
  {
    const std::lock_guard lock(mutex_);
    for (const TransactionId& id : std::exchange(announced_, {})) {
      writes.add_item({ItemKind::kForget, bytes_of(id), {}});
    }
  }
  for (const auto& [id, steps_term] : engine_.ledger().list_unfinished()) {
    if (steps_term == term && engine_.transactions().is_open(id)) continue;
    writes.add_item({ItemKind::kDiscard, bytes_of(id), bytes_of(steps_term)});
  }
  if (!writes.empty()) sequencer.stamp(term, {}, {}, writes.seal());
}

}  // namespace ostraca::shard
