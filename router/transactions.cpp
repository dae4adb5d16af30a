#include "router/transactions.h"

#include <algorithm>

#include "router/errand.h"
#include "server/commands/api_parameters.h"
#include "server/cursors.h"
#include "server/parameters.h"
#include "server/server.h"
#include "server/sessions.h"

namespace ostraca::router {

struct Transactions::Session {
  net::Mutex turn;
  std::atomic<const net::Task*> holder = nullptr;
  net::Deadline last_used;  // Under the table's mutex.

  // These need the turn.
  TxnNumber latest{};  // Of its transactions, and of the retryable writes since the first.
  std::optional<Transaction> transaction;
  ApiParameters api;
  std::vector<CursorId> cursors;
};

namespace {

using Session = Transactions::Session;

constexpr ErrorCode kNoRecoveryToken{50940};
constexpr ErrorCode kGetMoreOutsideItsTransaction{50740};
// Longer than another transaction can hold a lock by default.
constexpr std::chrono::seconds kInternalPatience{90};
constexpr std::chrono::microseconds kFirstInternalPause{500};
constexpr std::chrono::microseconds kLongestInternalPause{50'000};

class Turn final : public TransactionHold {
 public:
  explicit Turn(std::shared_ptr<Session> session) : session_(std::move(session)) {
    session_->turn.lock();
    session_->holder = &net::current_task();
  }
  ~Turn() override {
    session_->holder = nullptr;
    session_->turn.unlock();
  }
  Turn(const Turn&) = delete;
  Turn& operator=(const Turn&) = delete;

  const std::shared_ptr<Session>& session() const { return session_; }

 private:
  std::shared_ptr<Session> session_;
};

const std::shared_ptr<Session>& session_of(const Context& context) {
  return static_cast<const Turn&>(*context.transaction_hold).session();
}

void require_current(const Session& session, TxnNumber number) {
  if (number >= session.latest) return;
  fail(ErrorCode::kTransactionTooOld, "The session has gone on to the transaction number {}",
       static_cast<std::int64_t>(session.latest));
}

[[noreturn]] void fail_unknown(const TransactionId& id) {
  fail(ErrorCode::kNoSuchTransaction, "Transaction {} of session {} is not open on this router",
       static_cast<std::int64_t>(id.number), id.session.to_string());
}

Document acknowledged_form(const WriteConcern& concern) {
  if (!concern.acknowledged()) return {};
  const std::int64_t millis =
      concern.timeout.value_or(net::Duration()) / std::chrono::milliseconds(1);
  return {{"w", concern.members}, {"wtimeout", millis}};
}

Document outcome(Context& context, const RemoteReply& reply) {
  take_note(context, reply);
  reply.require_ok();
  return {};
}

}  // namespace

Transactions::Transactions(Server& server, cluster::RoutingCache& cache,
                           cluster::ShardRegistry& shards)
    : server_(server), cache_(cache), shards_(shards), rounds_(shards, server.background_loop()) {}

std::shared_ptr<Session> Transactions::find_session(const Uuid& id, bool create) {
  const std::lock_guard lock(mutex_);
  auto found = sessions_.find(id);
  if (found == sessions_.end()) {
    if (!create) return nullptr;
    found = sessions_.emplace(id, std::make_shared<Session>()).first;
    in_use_ = true;
  }
  found->second->last_used = net::Clock::now();
  return found->second;
}

void Transactions::admit(Context& context) {
  const TransactionFields& fields = *context.transaction;
  if (std::shared_ptr<Session> session = find_session(fields.id.session, fields.starts)) {
    context.transaction_hold = std::make_unique<Turn>(session);
    require_current(*session, fields.id.number);
    if (fields.starts) begin(*session, context);
    if (!session->transaction || session->transaction->id() != fields.id) {
      context.transaction_hold.reset();
    } else if (!fields.starts) {
      session->api.require_same(context, "transaction");
    }
  }
  // One that is unknown here may have run through another router, and can still be ended.
  if (fields.ends) return;
  if (!context.transaction_hold) fail_unknown(fields.id);
  transaction_of(context)->require_open();
}

void Transactions::begin(Session& session, const Context& context) {
  const TransactionId& id = context.transaction->id;
  if (session.transaction) {
    if (session.transaction->id() == id) {
      fail(ErrorCode::kConflictingOperationInProgress, "Transaction {} has already been started",
           static_cast<std::int64_t>(id.number));
    }
    session.transaction->abandon();
    close_cursors(session);
  }
  session.transaction.emplace(id, rounds_, context.read_concern.at);
  session.latest = id.number;
  session.api = ApiParameters::of(context);
}

void Transactions::supersede(const TransactionId& write) {
  const std::shared_ptr<Session> session = find_session(write.session, false);
  if (!session) return;
  const Turn turn(session);
  require_current(*session, write.number);
  session->latest = write.number;
  if (!session->transaction || session->transaction->id() == write) return;
  session->transaction->abandon();
  close_cursors(*session);
}

void Transactions::conclude(Context& context) {
  if (!context.transaction_hold) return;
  Session& session = *session_of(context);
  Transaction& transaction = *session.transaction;
  if (context.opened_cursor) session.cursors.push_back(*context.opened_cursor);
  if (!context.transaction->ends) {
    context.reply_fields = Builder()
                               .add_all(context.reply_fields)
                               .add("recoveryToken", transaction.recovery_token())
                               .finish();
    if (context.failure) transaction.abandon();
  }
  if (transaction.state() != Transaction::State::kOpen) close_cursors(session);
  context.transaction_hold.reset();
}

void Transactions::close_cursors(Session& session) {
  for (const CursorId id : std::exchange(session.cursors, {})) server_.cursors().kill(id);
}

Document Transactions::commit(Context& context, const Arguments& args) {
  Transaction* transaction = transaction_of(context);
  return outcome(context, transaction != nullptr ? transaction->commit(args["writeConcern"])
                                                 : recover_commit(context, args));
}

RemoteReply Transactions::recover_commit(const Context& context, const Arguments& args) {
  const TransactionId& id = context.transaction->id;
  if (!args.has("recoveryToken")) {
    fail(kNoRecoveryToken, "A transaction of another router needs its recoveryToken to commit");
  }
  const std::string_view name =
      Fields(args.document("recoveryToken"), "recoveryToken").string_or("recoveryShardId", "");
  // It only read, so it is safe to run again.
  if (name.empty()) fail_unknown(id);
  if (std::ranges::count(shards_.all(), name, &cluster::ReplicaSetClient::name) == 0)
    cache_.fetch_shards();
  RemoteReply reply = coordinate(shards_.get(name), {}, id, args["writeConcern"]);
  // Nobody else knows where its other locks are.
  if (reply.failed_with(ErrorCode::kNoSuchTransaction)) abandon_on(shards_.all(), id);
  return reply;
}

Document Transactions::abort(Context& context, const Arguments& args) {
  if (Transaction* transaction = transaction_of(context)) {
    return outcome(context, transaction->abort(args["writeConcern"]));
  }
  if (shards_.all().empty()) cache_.fetch_shards();
  abandon_on(shards_.all(), context.transaction->id);
  fail_unknown(context.transaction->id);
}

TransactionId Transactions::borrow_id() {
  const std::lock_guard lock(mutex_);
  if (spare_ids_.empty()) return {Uuid::generate()};
  const TransactionId id = spare_ids_.back();
  spare_ids_.pop_back();
  return id;
}

void Transactions::run_internal(Context& context, FunctionRef<bool(Transaction&)> work) {
  const net::Deadline deadline = net::Clock::now() + kInternalPatience;
  const Document concern = acknowledged_form(context.write_concern);
  TransactionId id = borrow_id();
  for (auto pause = kFirstInternalPause;; pause = std::min(2 * pause, kLongestInternalPause)) {
    id.number = TxnNumber{static_cast<std::int64_t>(id.number) + 1};
    Transaction transaction(id, rounds_);
    try {
      if (work(transaction)) outcome(context, transaction.commit(concern));
      transaction.abandon();
      break;
    } catch (const Error& error) {
      transaction.abandon();
      const bool aborted = transaction.state() == Transaction::State::kAborted;
      const bool passing = is_transient_in_transaction(error.code()) || is_retryable(error.code());
      if (!aborted || !passing || net::Clock::now() > deadline) throw;
    }
    // Two that conflict must not keep in step.
    net::sleep_for(pause / 2 + std::chrono::microseconds(random_bits() % pause.count()));
  }
  const std::lock_guard lock(mutex_);
  spare_ids_.push_back(id);
}

void Transactions::end_sessions(const SessionSet& sessions) {
  std::vector<std::shared_ptr<Session>> ended;
  {
    const std::lock_guard lock(mutex_);
    for (const auto& [id, session] : sessions_) {
      if (sessions.contains(id)) ended.push_back(session);
    }
  }
  // They stay listed until they expire, so that a late command learns of the abort.
  for (const std::shared_ptr<Session>& session : ended) {
    const Turn turn(session);
    if (session->transaction) session->transaction->abandon();
  }
}

// The shards have long since aborted what these left open.
void Transactions::forget_idle_sessions() {
  const net::Deadline oldest = net::Clock::now() - server_.parameters().session_timeout();
  const std::lock_guard lock(mutex_);
  std::erase_if(sessions_, [oldest](const auto& row) { return row.second->last_used < oldest; });
  in_use_ = !sessions_.empty();
}

Transaction* transaction_of(const Context& context) {
  return context.transaction_hold ? &*session_of(context)->transaction : nullptr;
}

TransactionLink::TransactionLink(const Context& context) {
  if (!context.transaction_hold) return;
  session_ = session_of(context);
  number_ = context.transaction->id.number;
}

Transaction* TransactionLink::get() const {
  if (!session_) return nullptr;
  if (session_->holder != &net::current_task() || session_->transaction->id().number != number_) {
    fail(kGetMoreOutsideItsTransaction, "The cursor can be used only in its own transaction");
  }
  return &*session_->transaction;
}

void run_statement(Context& context, FunctionRef<void()> statement) {
  Transaction* transaction = transaction_of(context);
  if (transaction == nullptr) return statement();
  transaction->run_statement(statement);
}

}  // namespace ostraca::router
