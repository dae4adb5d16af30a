#pragma once

#include <deque>
#include <functional>
#include <optional>
#include <vector>

#include "shard/bucket/difference.h"
#include "shard/index/stored_record.h"
#include "shard/migration/messages.h"
#include "shard/planner/records.h"
#include "shard/transaction/writer.h"

// How documents travel between shards while they are being written, for a move of a range and for
// resharding. The first round holds those of a snapshot, and each later one takes the recipient
// from one snapshot to the next. The outcomes of retryable writes go with them.
namespace ostraca::shard {

// The donor's end. One task at a time uses it; after it throws, only destroy it.
class Copier {
 public:
  using Selector = std::function<bool(DocumentView)>;

  // Changes are noted from here on, so no snapshot that it is given may be of an earlier time.
  Copier(Engine& engine, std::shared_ptr<const Collection> collection, Selector wanted);

  // The first round. `records` are the snapshot's, and include all that are wanted.
  void begin_copy(const Snapshot& snapshot, RecordStream records);
  // How many records the next round would look at. Its snapshot must be taken after this call.
  std::size_t count_changes();
  // The snapshot must show every change that was applied before the previous round began.
  void begin_round(const Snapshot& snapshot);

  // The encoded PullRange::Reply. Once the round is over it is empty.
  Document next_batch(PullRange::End end_of_round);
  bool round_over() const { return round_over_; }
  void require_same_term() const;  // As when it began.

 private:
  class Batch;

  void note_changes(const std::vector<RecordId>& ids);
  // Each returns false if the batch filled up first.
  bool add_copies(Batch& batch);
  bool add_deletes(Batch& batch);
  bool add_inserts(Batch& batch);
  bool add_measurements(Batch& batch);
  bool add_outcomes(Batch& batch);
  // The record's document, if it was there and is wanted; `value` holds its bytes.
  std::optional<DocumentView> read(RecordReader& reader, const RecordId& id) const;

  Engine& engine_;
  replication::Term term_;
  std::shared_ptr<const Collection> collection_;
  Selector wanted_;
  std::unique_ptr<ChangedRecords> watcher_;
  Snapshot previous_;
  Snapshot current_;
  bool round_over_ = false;

  // What this round has yet to send, in order.
  std::optional<RecordStream> copy_;
  std::span<const Record> copies_;
  std::deque<RecordId> changed_;  // Ascending, each once. They may differ between the snapshots.
  std::deque<RecordId> inserts_;
  std::optional<BucketDifference> difference_;  // Of some of those, in a time series.
  bool is_deleting_ = false;
  std::deque<Buffer> outcomes_;

  // Changed so close to the current snapshot that it may not show the change.
  std::vector<RecordId> unsettled_;
};

// The recipient's end. Call it from a thread, and apply a batch's deletes before the rest.
struct Paster {
  void erase(const PullRange::Reply& batch) const;
  void insert(const PullRange::Reply& batch) const;

  Writer& writer;
  // Called in each step. It gives the collection to write, or throws if the copying has ended.
  FunctionRef<const Collection&()> open;
  FunctionRef<bool(DocumentView)> is_copy;  // No other document is erased.
  // If set, it is offered each document that is a duplicate, and says whether it takes it.
  std::function<bool(DocumentView)> set_aside;
};

}  // namespace ostraca::shard
