#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "proto/function_ref.h"
#include "server/commands/context.h"
#include "shard/storage/snapshot.h"

namespace ostraca::shard {

// What a statement of a retryable write did, so that a retry can say so again.
struct Outcome {
  std::int32_t count = 1;
  std::int32_t modified = 0;
  Value upserted_id;  // Missing if there is none.
  Value document;     // What findAndModify returned; missing otherwise.
};

// The applied outcomes of each session's latest retryable write. They are served from memory, and
// saved with each flush of the store. Thread-safe.
class OutcomeTable {
  struct Session;

 public:
  OutcomeTable();
  ~OutcomeTable();

  // A session in use by one command; another that wants it waits.
  class Checkout {
   public:
    // Throws Error(TransactionTooOld) if the session has begun a later write.
    Checkout(OutcomeTable& table, Uuid session, TxnNumber number, const Stamp& last_write);
    ~Checkout();  // Remembers `last_write` for the next attempt.
    Checkout(const Checkout&) = delete;
    Checkout& operator=(const Checkout&) = delete;

    // What an earlier attempt at this write may have left unapplied. Wait for it before refresh().
    Stamp earlier_attempt() const { return earlier_attempt_; }
    // False if a higher one has been raised. It is kept in memory only.
    bool raise_fence(const Fence& fence);
    // The router's own transaction, if any, that an earlier attempt has left to do its work.
    std::optional<TransactionId>& delegate();
    // Takes in the outcomes applied so far, for find().
    void refresh();
    // Lasts until the next refresh().
    std::optional<Outcome> find(StatementId statement) const;
    // For Writer::record_outcomes(); lasts until the next call.
    std::string_view encode(StatementId statement, const Outcome& outcome);
    // The same for several statements that have each inserted a document.
    std::string_view encode_inserts(std::span<const StatementId> statements);

   private:
    using Known = std::pair<StatementId, Outcome>;

    OutcomeTable& table_;
    Session* session_ = nullptr;
    Uuid id_;
    TxnNumber number_;
    const Stamp& last_write_;
    Stamp earlier_attempt_;
    Buffer known_;
    std::vector<Known> by_statement_;
    Buffer encoded_;
  };

  // Takes the number for a transaction. False if it has been used, except by a retryable write that
  // changed nothing. It and is_committed() throw Error(TransactionTooOld) if the session has moved
  // on.
  bool begin_transaction(const TransactionId& id);
  bool is_committed(const TransactionId& id) const;
  // The outcome that says so, for the write set that commits it.
  static Buffer encode_commit(const TransactionId& id);

  // The outcomes of the sessions that changed after `since`, in pieces for another shard's
  // Writer::record_outcomes(). Statement ids are the client's, so an outcome is true on any shard,
  // and taking one in twice does no harm. A piece holds one outcome or at most about a megabyte.
  std::vector<Buffer> export_since(ClusterTime since) const;

  // For the applier.
  void load(const Snapshot& snapshot, ClusterTime time);
  void apply(std::string_view encoded, ClusterTime time);
  // Gives the rows that changed since the last call, and expires idle sessions.
  void save(FunctionRef<void(const Change&)> write);

 private:
  struct Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace ostraca::shard
