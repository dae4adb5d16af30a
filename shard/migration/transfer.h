#pragma once

#include <deque>
#include <optional>
#include <vector>

#include "shard/migration/placements.h"
#include "shard/planner/records.h"

namespace ostraca::shard {

// The donor's side of one move. Each round takes the recipient from one snapshot of the range to
// the next, and the last round's snapshot is taken with the collection frozen. One task at a time
// uses it; after it throws, only destroy it.
class Transfer {
 public:
  Transfer(Engine& engine, const PullRange& first);

  ClusterTime fence() const { return next_.fence; }
  bool expects(const PullRange& request) const {
    return request.fence == next_.fence && request.batch == next_.batch;
  }
  bool finished() const { return frozen_ && round_over_; }
  void require_same_term() const;  // As when it began.

  // The encoded PullRange::Reply.
  Document next_batch(Stamp& last_write);

 private:
  class Batch;

  void begin_round(Stamp& last_write);
  void note_changes(const std::vector<RecordId>& ids);
  // Each returns false if the batch filled up first.
  bool add_copies(Batch& batch);
  bool add_deletes(Batch& batch);
  bool add_inserts(Batch& batch);
  bool add_outcomes(Batch& batch);
  // The record's document, if it was there and in the range; `value` holds its bytes.
  std::optional<DocumentView> read(const Snapshot& snapshot, const RecordId& id,
                                   std::string& value) const;

  Engine& engine_;
  PullRange next_;
  replication::Term term_;
  CatalogEntry entry_;  // As it was at the start.
  std::unique_ptr<ChangedRecords> watcher_;
  Snapshot previous_;
  Snapshot current_;

  int round_ = 0;
  bool round_over_ = false;
  std::optional<Lull> lull_;
  bool frozen_ = false;

  // What this round has yet to send, in order.
  std::optional<RecordStream> copy_;
  std::span<const Record> copies_;
  std::deque<RecordId> changed_;  // Ascending, each once. They may differ between the snapshots.
  std::deque<RecordId> inserts_;
  std::deque<Buffer> outcomes_;

  // Changed so close to the current snapshot that it may not show the change.
  std::vector<RecordId> unsettled_;
};

}  // namespace ostraca::shard
