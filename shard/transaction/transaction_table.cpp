#include "shard/transaction/transaction_table.h"

#include <algorithm>

#include "server/node_memory.h"
#include "shard/storage/store.h"
#include "shard/transaction/ledger.h"
#include "shard/transaction/outcomes.h"
#include "shard/transaction/sequencer.h"

namespace ostraca::shard {
namespace {

using State = TransactionTable::State;

// How long the end of a transaction is remembered here, to answer late messages.
constexpr std::chrono::seconds kMemory{60};
constexpr ErrorCode kAborted = ErrorCode::kNoSuchTransaction;

std::int64_t to_long(TxnNumber number) { return static_cast<std::int64_t>(number); }

}  // namespace

// While there is a user, others change only `doomed` and `reason`.
struct TransactionTable::Session {
  void close(State end, Ended& ended) {
    if (transaction) ended.push_back(std::move(transaction));
    state = end;
    expiry = net::Clock::now() + kMemory;
  }

  replication::Term term = 0;
  TxnNumber number{-1};
  std::int32_t attempt = -1;
  ApiParameters api;
  State state = State::kAborted;
  std::unique_ptr<Transaction> transaction;
  Stamp stamp;
  net::Deadline expiry;  // Of its lifetime while it is open, and afterwards of this record.
  bool ending = false;

  net::Task* user = nullptr;
  bool doomed = false;  // The user has been interrupted, and will abort it.
  std::string reason;   // For its abort.
};

TransactionTable::TransactionTable(Engine& engine) : engine_(engine) {}
TransactionTable::~TransactionTable() = default;

TransactionTable::Checkout::~Checkout() {
  Ended ended;
  const std::lock_guard lock(table_.mutex_);
  if (session_.doomed) net::clear_interrupt(kAborted);
  if (session_.state == State::kOpen && (session_.doomed || !keep_)) {
    if (!session_.doomed) session_.reason = "one of its statements failed";
    session_.close(State::kAborted, ended);
  }
  session_.doomed = false;
  session_.user = nullptr;
  table_.checked_in_.notify_all();
}

State TransactionTable::Checkout::state() const { return session_.state; }
Transaction& TransactionTable::Checkout::transaction() { return *session_.transaction; }
Stamp TransactionTable::Checkout::stamp() const { return session_.stamp; }

void TransactionTable::Checkout::fail_not_open() const {
  const std::lock_guard lock(table_.mutex_);
  const std::int64_t number = to_long(session_.number);
  if (session_.state == State::kCommitted) {
    fail(ErrorCode::kTransactionCommitted, "Transaction {} has been committed", number);
  }
  if (session_.state == State::kPrepared) {
    fail(ErrorCode::kIllegalOperation, "Transaction {} is prepared: its coordinator ends it",
         number);
  }
  fail(kAborted, "Transaction {} has been aborted: {}", number, session_.reason);
}

void TransactionTable::Checkout::abort(std::string reason) {
  Ended ended;
  const std::lock_guard lock(table_.mutex_);
  session_.reason = std::move(reason);
  session_.close(State::kAborted, ended);
}

void TransactionTable::Checkout::finish(State state, Stamp stamp) {
  Ended ended;
  const std::lock_guard lock(table_.mutex_);
  session_.stamp = stamp;
  ++(state == State::kPrepared ? table_.totals_.prepared : table_.totals_.committed);
  session_.close(state, ended);
}

void TransactionTable::doom(Session& session, std::string_view reason, Ended& ended) {
  if (session.state != State::kOpen || session.doomed) return;
  if (session.user != nullptr && session.ending) return;
  session.reason = reason;
  if (session.user == nullptr) return session.close(State::kAborted, ended);
  session.doomed = true;
  net::interrupt(*session.user, kAborted);
}

TransactionTable::Session& TransactionTable::wait_for_turn(Lock& lock, const TransactionId& id,
                                                           Ended& ended,
                                                           std::string_view abort_reason) {
  while (true) {
    const replication::Term term = engine_.sequencer().require_term();
    std::unique_ptr<Session>& slot = sessions_[id.session];
    if (!slot) slot = std::make_unique<Session>();
    if (!in_use_.exchange(true)) used_.set();
    Session& session = *slot;
    if (session.term == term && session.number > id.number) {
      fail(ErrorCode::kTransactionTooOld, "Cannot run transaction {}: {} has already begun",
           to_long(id.number), to_long(session.number));
    }
    if (session.term != term || session.number != id.number) {
      doom(session, "its session has begun another", ended);
    } else if (!abort_reason.empty()) {
      doom(session, abort_reason, ended);
    }
    if (session.user == nullptr) {
      if (session.term != term) session = {.term = term};
      return session;
    }
    checked_in_.wait(lock);
  }
}

// A primary has applied all that earlier terms will ever commit, so what the log lacks is aborted.
void TransactionTable::recall(Session& session, const TransactionId& id) {
  State state = State::kAborted;
  if (engine_.ledger().find(id, Ledger::Stage::kPrepared)) {
    state = State::kPrepared;
  } else if (engine_.ledger().find(id, Ledger::Stage::kDecided) ||
             engine_.outcomes().is_committed(id)) {
    state = State::kCommitted;
  }
  session = {.term = session.term,
             .number = id.number,
             .state = state,
             .expiry = net::Clock::now() + kMemory,
             .reason = "this primary does not have it"};
}

std::unique_ptr<TransactionTable::Checkout> TransactionTable::check_out(Session& session) {
  auto checkout = std::make_unique<Checkout>(*this, session);
  session.user = &net::current_task();
  return checkout;
}

std::unique_ptr<TransactionTable::Checkout> TransactionTable::start(const TransactionId& id,
                                                                    const Start& start) {
  std::unique_ptr<Checkout> checkout;
  Ended ended;
  Lock lock(mutex_);
  Session& session = wait_for_turn(lock, id, ended);
  const std::int32_t attempt = start.attempt.value_or(0);
  const bool is_new = session.number != id.number &&
                      !engine_.ledger().find(id, Ledger::Stage::kDecided) &&
                      !engine_.ledger().find(id, Ledger::Stage::kPrepared) &&
                      engine_.outcomes().begin_transaction(id);
  const bool starts_over = session.number == id.number && start.attempt && !session.ending &&
                           attempt > session.attempt &&
                           (session.state == State::kOpen || session.state == State::kAborted);
  if (!is_new && !starts_over) {
    if (!start.attempt) {
      fail(ErrorCode::kConflictingOperationInProgress,
           "Transaction number {} has already been used", to_long(id.number));
    }
    // A late message of an earlier attempt must neither join this one nor abort it.
    if (session.number != id.number || attempt != session.attempt) {
      fail(kAborted, "That attempt at transaction {} is over", to_long(id.number));
    }
    checkout = check_out(session);
    lock.unlock();
    if (checkout->state() != State::kOpen) checkout->fail_not_open();
    return checkout;
  }

  session.close(State::kAborted, ended);
  ++totals_.started;
  session = {.term = session.term,
             .number = id.number,
             .attempt = attempt,
             .api = start.api,
             .state = State::kOpen,
             .expiry = net::Clock::now() + start.lifetime};
  checkout = check_out(session);
  lock.unlock();
  ended.clear();
  if (open_ >= start.max_open) {
    fail(ErrorCode::kTooManyLogicalSessions,
         "{} transactions are open, which is the limit (maxOpenTransactions)", start.max_open);
  }
  auto transaction = std::make_unique<Transaction>(
      engine_, id, session.term,
      start.time ? engine_.snapshot_at(*start.time) : engine_.store().latest());
  ++open_;
  transaction->at_end([this] { --open_; });
  if (NodeMemory* memory = start.memory) {
    transaction->count_memory_in(memory->transaction_bytes, memory->transactions_limit());
  }
  lock.lock();
  session.transaction = std::move(transaction);
  return checkout;
}

std::unique_ptr<TransactionTable::Checkout> TransactionTable::take(const TransactionId& id,
                                                                   bool ending,
                                                                   std::string_view abort_reason) {
  Ended ended;
  Lock lock(mutex_);
  Session& session = wait_for_turn(lock, id, ended, abort_reason);
  if (session.number != id.number) recall(session, id);
  if (session.state == State::kOpen && session.expiry <= net::Clock::now()) {
    doom(session, "it exceeded transactionLifetimeLimitSeconds", ended);
  }
  session.ending = session.ending || ending;
  return check_out(session);
}

std::unique_ptr<TransactionTable::Checkout> TransactionTable::resume(const TransactionId& id) {
  std::unique_ptr<Checkout> checkout = take(id, false, {});
  if (checkout->state() != State::kOpen) checkout->fail_not_open();
  return checkout;
}

std::unique_ptr<TransactionTable::Checkout> TransactionTable::end(const TransactionId& id) {
  return take(id, true, {});
}

std::unique_ptr<TransactionTable::Checkout> TransactionTable::abort(const TransactionId& id,
                                                                    std::string_view reason) {
  return take(id, true, reason);
}

void TransactionTable::abort_older(const TransactionId& retryable_write) {
  if (!in_use_) return;
  Ended ended;
  const std::lock_guard lock(mutex_);
  const auto found = sessions_.find(retryable_write.session);
  if (found == sessions_.end() || found->second->number >= retryable_write.number) return;
  doom(*found->second, "its session has begun a later write", ended);
}

void TransactionTable::abort_sessions(FunctionRef<bool(const Uuid&)> matches,
                                      std::string_view reason) {
  Ended ended;
  const std::lock_guard lock(mutex_);
  for (const auto& [id, session] : sessions_) {
    if (session->state == State::kOpen && matches(id)) doom(*session, reason, ended);
  }
}

TransactionTable::Census TransactionTable::census() const {
  const std::lock_guard lock(mutex_);
  Census census = totals_;
  for (const auto& [id, session] : sessions_) {
    if (session->state != State::kOpen) continue;
    if (session->user != nullptr) {
      ++census.active;
    } else {
      census.idle.push_back({id, session->number});
    }
  }
  return census;
}

void TransactionTable::abort_writers(const Namespace& name, std::string_view reason) {
  Ended ended;
  const std::lock_guard lock(mutex_);
  const std::vector<const void*> writers = engine_.transaction_gate().owners(name);
  for (const auto& [id, session] : sessions_) {
    const void* transaction = session->transaction.get();
    if (transaction != nullptr && std::ranges::count(writers, transaction) != 0) {
      doom(*session, reason, ended);
    }
  }
}

bool TransactionTable::sweep() {
  Ended ended;
  const std::lock_guard lock(mutex_);
  const replication::Term term = engine_.sequencer().term();
  const net::Deadline now = net::Clock::now();
  for (auto next = sessions_.begin(); next != sessions_.end();) {
    const auto entry = next++;
    Session& session = *entry->second;
    if (session.term == term && session.expiry > now) continue;
    if (session.state == State::kOpen) {
      doom(session,
           session.term == term ? "it exceeded transactionLifetimeLimitSeconds"
                                : "the primary stepped down",
           ended);
    } else if (session.user == nullptr) {
      sessions_.erase(entry);
    }
  }
  in_use_ = !sessions_.empty();
  return in_use_;
}

bool TransactionTable::is_open(const TransactionId& id) const {
  return api_parameters(id).has_value();
}

std::optional<ApiParameters> TransactionTable::api_parameters(const TransactionId& id) const {
  const std::lock_guard lock(mutex_);
  const auto found = sessions_.find(id.session);
  if (found == sessions_.end()) return std::nullopt;
  const Session& session = *found->second;
  if (session.number != id.number || session.state != State::kOpen) return std::nullopt;
  return session.api;
}

Transaction* transaction_of(const Context& context) {
  if (!context.transaction_hold) return nullptr;
  return &static_cast<TransactionTable::Checkout&>(*context.transaction_hold).transaction();
}

}  // namespace ostraca::shard
