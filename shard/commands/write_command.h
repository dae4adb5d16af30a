#pragma once

#include <optional>

#include "server/commands/write_request.h"
#include "shard/transaction/outcomes.h"
#include "shard/transaction/writer.h"

namespace ostraca::shard {

// What the statements of one write command share.
class WriteCommand {
 public:
  // For a retryable write it checks the session out, and waits for any earlier attempt.
  WriteCommand(Engine& engine, Context& context, const WriteRequest& request);

  // What an earlier attempt at a statement did, if that is on record.
  std::optional<Outcome> earlier_outcome(std::size_t statement) const;
  // Inside a step: open_routed_for_one() on the request's collection, which must have the UUID that
  // it gives.
  const CatalogEntry& open();
  // Applies the collection's validator, unless the request bypasses it. `before` is empty for a new
  // document.
  void validate(const CatalogEntry& entry, DocumentView before, DocumentView after) const;
  // Inside a step. The document is in its stored form.
  void insert(const CatalogEntry& entry, DocumentView document);
  // Inside a step that changes a document.
  void record(std::size_t statement, const Outcome& outcome);

  void record_inserts(std::span<const std::size_t> statements);
  // For the empty timestamps of new documents; null if they are to stay empty.
  ClusterClock* timestamp_clock();

  Context& context;
  const WriteRequest& request;
  Writer writer;

 private:
  StatementId id_of(std::size_t statement) const;
  bool is_held_by_orphan(const CatalogEntry& entry, Value id);
  void pass_fence(const Fence& fence);
  void settle_delegate();

  std::optional<OutcomeTable::Checkout> session_;
};

}  // namespace ostraca::shard
