#include "shard/commands/transactions.h"

#include "server/auth/caller.h"
#include "server/commands/transaction_commands.h"
#include "server/commands/write_request.h"
#include "server/cursors.h"
#include "server/monitoring/operations.h"
#include "server/parameters.h"
#include "server/server.h"
#include "server/sessions.h"
#include "shard/commands/coordinator.h"
#include "shard/transaction/ledger.h"
#include "shard/transaction/sequencer.h"
#include "shard/transaction/transaction_table.h"

namespace ostraca::shard {

using Checkout = TransactionTable::Checkout;
using State = TransactionTable::State;

namespace {

// Before the checkout, since a mismatch leaves the transaction as it is.
void require_same_api(const TransactionTable& table, const Context& context) {
  if (context.connection.multiplexed) return;
  if (const auto api = table.api_parameters(context.transaction->id)) {
    api->require_same(context, "transaction");
  }
}

}  // namespace

struct TransactionCommands::Impl final : TransactionService {
  Impl(Server& server, Engine& engine)
      : engine(engine),
        table(engine.transactions()),
        coordinator(engine, server.background_loop()) {}

  Document commit(Context& context, const Arguments& /*args*/) override {
    require_same_api(table, context);
    const std::unique_ptr<Checkout> checkout = table.end(context.transaction->id);
    if (checkout->state() == State::kOpen) {
      checkout->finish(State::kCommitted, checkout->transaction().commit());
    }
    if (checkout->state() != State::kCommitted) checkout->fail_not_open();
    context.last_write = checkout->stamp();
    return {};
  }

  Document abort(Context& context, const Arguments& /*args*/) override {
    require_same_api(table, context);
    const TransactionId& id = context.transaction->id;
    const bool was_open = table.is_open(id);
    const std::unique_ptr<Checkout> checkout = table.abort(id, "abortTransaction was called");
    // "Committed" must not be said of a write set that may yet be lost.
    context.last_write = checkout->stamp();
    if (!was_open || checkout->state() != State::kAborted) checkout->fail_not_open();
    return {};
  }

  Engine& engine;
  TransactionTable& table;
  Coordinator coordinator;
};

namespace {

using Service = TransactionCommands::Impl;

Document serve(Service& service, Context& context, const cluster::CoordinateCommit& request) {
  service.coordinator.commit(context, request);
  return {};
}

Document serve(Service& service, Context& context, const cluster::PrepareTransaction& request) {
  std::unique_ptr<Checkout> checkout = service.table.end(request.id);
  if (checkout->state() == State::kOpen) {
    context.last_write =
        checkout->transaction().prepare(request.coordinator.encode(), request.term);
    checkout->finish(State::kPrepared, context.last_write);
    return cluster::PrepareTransaction::Reply{context.last_write.time}.encode();
  }
  if (checkout->state() != State::kPrepared) checkout->fail_not_open();
  service.engine.wait(checkout->stamp());
  const Ledger::Entry prepared = service.engine.ledger().find(request.id, Ledger::Stage::kPrepared);
  if (!prepared || Preparation::decode(prepared->details).coordinator_term != request.term) {
    fail(ErrorCode::kNoSuchTransaction, "The transaction is not prepared for this coordinator");
  }
  return cluster::PrepareTransaction::Reply{prepared->prepared_at}.encode();
}

// Afterwards the applied log says all that this shard will ever log of the transaction by itself.
void settle(Service& service, const TransactionId& id, std::string_view reason) {
  Sequencer& sequencer = service.engine.sequencer();
  const replication::Term term = sequencer.require_term();
  try {
    service.table.abort(id, reason);
  } catch (const Error& error) {
    if (error.code() != ErrorCode::kTransactionTooOld) throw;
  }
  sequencer.wait_for_stamped(term);
}

Document serve(Service& service, Context& context, const cluster::DecideTransaction& request) {
  // A commit follows an answered prepare, but an abort may overtake one.
  if (!request.commit_time) settle(service, request.id, "it failed on another shard");
  context.last_write = decide_prepared(service.engine, request.id, request.commit_time);
  return {};
}

Document serve(Service& service, Context& /*context*/, const cluster::AskDecision& request) {
  settle(service, request.id, "a participant could wait no longer");
  cluster::AskDecision::Reply reply;
  if (const auto decided = service.engine.ledger().find(request.id, Ledger::Stage::kDecided)) {
    reply.commit_time = decided->committed_at;
  }
  return reply.encode();
}

Document serve(Service& service, Context& /*context*/, const cluster::HoldKeys& request) {
  service.table.key_holds().serve(service.engine, request);
  return {};
}

// A router passes the client's own lsid on, ahead of the one that counts, except in the commands
// that it makes itself.
void note_lsid(const Context& context) {
  if (context.caller.empty()) return;
  Transaction& transaction = *transaction_of(context);
  const Value lsid = context.operation->args["lsid"];
  if (transaction.has_lsid() || !lsid.is_document()) return;
  if (lsid.as_document()["id"].identical(context.transaction->id.session)) return;
  transaction.set_lsid(auth::Caller(context.caller).label_session(lsid)["_id"].as_document());
}

template <class Message>
Document run(Service& service, Context& context, const Arguments& args) {
  if (!context.connection.multiplexed) {
    fail(ErrorCode::kUnauthorized, "{} is only for use between nodes", Message::kName);
  }
  return serve(service, context, Message::decode(args.all()));
}

Document run_read_clock(Service& service, Context& /*context*/, const Arguments& /*args*/) {
  service.engine.confirm_primary();
  return cluster::ReadClock::Reply{service.engine.sequencer().applied_time()}.encode();
}

constexpr Privilege kInternal{Action::kInternal, Scope::kCluster};

// A message's decoder checks its fields.
template <class Message>
constexpr Command<Service> row(std::string_view help) {
  return {Message::kName, help, kInternal, Access::kWrite, kAnyFields, run<Message>};
}

constexpr Command<Service> kCommands[] = {
    {cluster::ReadClock::kName,
     "Gives a time that covers every acknowledged write.",
     kInternal,
     Access::kNone,
     {},
     run_read_clock},
    row<cluster::CoordinateCommit>("Commits a transaction on several shards."),
    row<cluster::PrepareTransaction>("Logs a transaction's changes without making them."),
    row<cluster::DecideTransaction>("Commits or aborts a prepared transaction."),
    row<cluster::AskDecision>("Says whether this shard has committed a transaction of several."),
    row<cluster::HoldKeys>("Keeps a collection's documents on this shard during a write to many."),
};

}  // namespace

void admit_statement(Engine& engine, Context& context) {
  const TransactionFields& fields = *context.transaction;
  if (!fields.starts) {
    require_same_api(engine.transactions(), context);
    context.transaction_hold = engine.transactions().resume(fields.id);
    return note_lsid(context);
  }
  TransactionTable::Start start{
      .time = context.read_concern.at,
      .lifetime = std::chrono::seconds(context.server.parameters().transaction_lifetime_seconds),
      .api = ApiParameters::of(context),
      .max_open = context.server.parameters().max_open_transactions,
      .memory = &context.server.memory()};
  if (context.route) {
    start.attempt = context.route->attempt;
    if (context.route->read_at) start.time = context.route->read_at;
  }
  context.transaction_hold = engine.transactions().start(fields.id, start);
  note_lsid(context);
}

void conclude_statement(Context& context) {
  const std::unique_ptr<TransactionHold> hold = std::move(context.transaction_hold);
  auto& checkout = static_cast<Checkout&>(*hold);
  Transaction& transaction = checkout.transaction();
  if (const std::optional<CursorId> cursor = context.opened_cursor) {
    transaction.at_end([&cursors = context.server.cursors(), id = *cursor] { cursors.kill(id); });
  }
  if (context.route) {
    const cluster::ParticipantState state{transaction.wrote(),
                                          static_cast<std::int64_t>(transaction.term())};
    context.reply_fields = Builder()
                               .add_all(context.reply_fields)
                               .add(cluster::ParticipantState::kField, state.encode())
                               .finish();
  }
  // Such a statement has changed nothing, and the router may send it again.
  if (!context.failure || needs_rerouting(*context.failure)) checkout.keep();
}

TransactionCommands::TransactionCommands(Server& server, Engine& engine)
    : impl_(std::make_unique<Impl>(server, engine)) {
  add_transaction_commands(server.commands(), *impl_);
  server.commands().add(kCommands, *impl_);
  server.sessions().hooks().ended = [&engine](const SessionSet& ended) {
    engine.transactions().abort_sessions([&ended](const Uuid& id) { return ended.contains(id); },
                                         "its session has ended");
  };
  engine.add_primary_duty(server.background_loop(), [this] { impl_->coordinator.run(); });
}

TransactionCommands::~TransactionCommands() = default;

}  // namespace ostraca::shard
