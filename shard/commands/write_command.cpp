#include "shard/commands/write_command.h"

#include <algorithm>

#include "server/fail_points.h"
#include "shard/bucket/series_writer.h"
#include "shard/catalog/owning.h"
#include "shard/catalog/validation.h"
#include "shard/commands/routing.h"
#include "shard/commands/storable.h"
#include "shard/index/documents.h"
#include "shard/transaction/sequencer.h"
#include "shard/transaction/transaction_table.h"

namespace ostraca::shard {
namespace {

std::optional<TransactionId> retryable_write_of(const Context& context) {
  if (context.txn_number) return TransactionId{*context.session, *context.txn_number};
  return context.transaction && context.route ? context.route->on_behalf_of : std::nullopt;
}

}  // namespace

WriteCommand::WriteCommand(Engine& engine, Context& context, const WriteRequest& request)
    : context(context),
      request(request),
      writer(engine, context.last_write, transaction_of(context)) {
  const std::optional<TransactionId> id = retryable_write_of(context);
  if (!id) return;
  const std::size_t id_bytes = context.route ? context.route->statement_ids.size() : 0;
  if (id_bytes != 0 && id_bytes != request.size() * sizeof(StatementId)) {
    fail(ErrorCode::kInvalidLength, "There must be one statement id for each statement");
  }
  engine.transactions().abort_older(*id);
  session_.emplace(engine.outcomes(), id->session, id->number, context.last_write);
  if (context.route && context.route->fence) pass_fence(*context.route->fence);
  settle_delegate();
  // What an earlier term stamped has been applied or lost before this one began.
  const Stamp earlier = session_->earlier_attempt();
  if (earlier.term == writer.term()) engine.wait(earlier);
  session_->refresh();
}

// A probe closes its fence's time, so a later primary, which knows no fences, starts above them
// all.
void WriteCommand::pass_fence(const Fence& fence) {
  Sequencer& sequencer = writer.engine().sequencer();
  if (fence.time < sequencer.term_start() || !session_->raise_fence(fence)) {
    fail(ErrorCode::kStaleConfig, "Another attempt at this write may have come in between");
  }
  if (context.route->probe) sequencer.close_time(fence.time);
}

// This shard is the first to write in a delegate, so it decides it, and no failover leaves one
// open.
void WriteCommand::settle_delegate() {
  std::optional<TransactionId>& delegate = session_->delegate();
  const std::optional<TransactionId> own =
      context.transaction ? std::optional(context.transaction->id) : std::nullopt;
  // A session's next transaction has ended its last one already.
  if (delegate && (!own || own->session != delegate->session)) {
    Engine& engine = writer.engine();
    try {
      const Stamp commit = engine.transactions().abort(*delegate, "its write was retried")->stamp();
      engine.wait(commit);
    } catch (const Error& error) {
      if (error.code() != ErrorCode::kTransactionTooOld) throw;
    }
  }
  delegate = own;
}

StatementId WriteCommand::id_of(std::size_t statement) const {
  if (!context.route || context.route->statement_ids.empty()) {
    return static_cast<StatementId>(request.first_statement + statement);
  }
  return load<StatementId>(context.route->statement_ids.data() + statement * sizeof(StatementId));
}

std::optional<Outcome> WriteCommand::earlier_outcome(std::size_t statement) const {
  return session_ ? session_->find(id_of(statement)) : std::nullopt;
}

const CatalogEntry& WriteCommand::open() {
  const CatalogEntry& entry = open_routed_for_one(writer, context, request.collection);
  if (request.collection_uuid) {
    require_uuid(writer.engine(), request.collection, entry, *request.collection_uuid);
  }
  return entry;
}

void WriteCommand::validate(const CatalogEntry& entry, DocumentView before,
                            DocumentView after) const {
  if (!entry.collection || !entry.collection->validation || request.bypass_validation) return;
  entry.collection->validation->check(request.collection, before, after,
                                      write_time(context, request));
}

void WriteCommand::insert(const CatalogEntry& entry, DocumentView document) {
  require_staying(writer, context, entry, document);
  if (entry.collection && entry.collection->series) {
    SeriesWriter series(writer, entry);
    series.insert(document);
    return series.finish(Origin::kClient);
  }
  try {
    insert_document(writer, request.collection, document, Origin::kClient);
  } catch (const Error& error) {
    if (error.code() != ErrorCode::kDuplicateKey || !is_held_by_orphan(entry, document["_id"]))
      throw;
    // That copy will soon be deleted or owned, though never in a transaction's snapshot.
    fail(context.transaction ? ErrorCode::kWriteConflict : ErrorCode::kStaleConfig,
         "A document with this _id is changing shards");
  }
}

bool WriteCommand::is_held_by_orphan(const CatalogEntry& entry, Value id) {
  if (!context.route || !entry.sharded() || !entry.placement->has_orphans) return false;
  const std::optional<RecordId> holder = find_record_id(writer, *entry.collection, id);
  if (!holder) return false;
  std::string record;
  const std::optional<DocumentView> held = lock_record(writer, *entry.collection, *holder, record);
  return held && !is_owned(entry, *held);
}

void WriteCommand::record(std::size_t statement, const Outcome& outcome) {
  if (!session_) return;
  fail_points::before_retryable_change(context);
  writer.record_outcomes(session_->encode(id_of(statement), outcome));
}

void WriteCommand::record_inserts(std::span<const std::size_t> statements) {
  if (!session_ || statements.empty()) return;
  fail_points::before_retryable_change(context);
  std::vector<StatementId> ids(statements.size());
  std::ranges::transform(statements, ids.begin(), [this](std::size_t at) { return id_of(at); });
  writer.record_outcomes(session_->encode_inserts(ids));
}

ClusterClock* WriteCommand::timestamp_clock() {
  return request.keep_empty_timestamps ? nullptr : &writer.engine().clock();
}

}  // namespace ostraca::shard
