#pragma once

#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "server/query/pipeline/projection.h"
#include "server/query/pipeline/sort_pattern.h"
#include "server/query/update/update.h"
#include "shard/bucket/series_writer.h"
#include "shard/commands/write_command.h"
#include "shard/index/stored_record.h"
#include "shard/planner/records.h"
#include "shard/transaction/multi_write_gate.h"

namespace ostraca::shard {

// What a statement did.
struct StatementResult {
  std::int64_t count = 0;
  std::int64_t modified = 0;
  OwnedValue upserted_id;
  std::optional<Document> document;
  std::optional<Document> moved;
};

// One statement of an update, a delete or a findAndModify, parsed and ready to run.
class Modification {
 public:
  Modification(WriteCommand& command, std::size_t index, query::Environment& environment);

  // If it throws, `result` still counts the documents that were changed.
  void run(StatementResult& result);
  // Changes nothing. Empty if no document matches; otherwise the first match's sort key.
  std::optional<std::string> probe();

 private:
  // A locked record that matches.
  struct Target {
    explicit Target(Writer& writer) : record(writer) {}
    bool is_segmented() const { return series == nullptr && record.is_segmented(); }

    RecordId id{};
    LockedRecord record;
    DocumentView searched;  // With the elements of long arrays that the search reads.
    int position = query::kNoPosition;
    // In a time-series collection this has the measurement, `searched`, and there is no record.
    SeriesWriter* series = nullptr;
    std::optional<SeriesWriter> own_series;
  };

  // A measurement whose meta value or time changes is moved, and a write to many that has already
  // listed it would not find it. So such changes and such writes take turns.
  struct SeriesTurn {
    std::optional<MultiWriteGate::Pass> among_deletes;
    std::unique_lock<net::Mutex> among_updates;
    std::optional<MultiWriteGate::Closure> to_deletes;
    std::optional<MultiWriteGate::Pass> among_movers;  // Updates of one, and transactions.
    std::optional<MultiWriteGate::Closure> to_movers;
  };

  // What a write to many did to one candidate, which may be a whole bucket.
  struct Effect {
    std::int64_t matched = 0;
    bool changed = false;
  };

  void parse_sort();
  void forget_id();
  void change_one(StatementResult& result, SeriesTurn& turn);
  void change_all(StatementResult& result);

  // `measurements` is null unless the collection is a time series.
  std::vector<Effect> change_batch(std::span<const Record> batch,
                                   FunctionRef<const CatalogEntry&()> open,
                                   SeriesBatch* measurements, const Ownership& ownership,
                                   StatementResult& result);

  RecordStream search(const CatalogEntry& entry, const Ownership& ownership,
                      decltype(find_records)* find);
  bool lock_first_match(const CatalogEntry& entry, Target& target);
  bool lock_and_check(const Collection& collection, const Ownership& ownership,
                      const Record& candidate, Target& target);
  std::string upsert_lock() const;
  void note_search(const RecordStream& search) const;

  // Returns whether the document changed.
  bool change(const CatalogEntry& entry, Target& target, std::optional<Document>& returned);
  void erase(const CatalogEntry& entry, Target& target, DocumentView document);
  bool changes_shard_key(const CatalogEntry& entry, DocumentView before, DocumentView after) const;
  // False if the document belongs here. Otherwise it is left in moved_, or this throws.
  bool hand_over(const CatalogEntry& entry, DocumentView document);
  void upsert(const CatalogEntry& entry, StatementResult& result);
  query::UpdateContext update_context(int position);
  query::Update::Result apply_update(DocumentView document, int position,
                                     std::span<const query::OmittedArray> omitted = {});
  Document project(DocumentView document) const;

  // For segmented documents.
  DocumentView read_searched(StoredRecord& record, const Ownership& ownership) const;
  bool sorts_as(const Target& target, DocumentView candidate) const;
  // As change(), but empty, with nothing written, if it takes the whole document.
  std::optional<bool> change_head(const CatalogEntry& entry, Target& target,
                                  std::optional<Document>& returned);
  Document project(StoredRecord& record, const Head& head) const;
  bool is_surely_valid(const Collection& collection, StoredRecord& record,
                       const Head& updated) const;
  // Whether the change event had better have the edited values than refer to the whole document.
  bool suits_excerpt(const CatalogEntry& entry, DocumentView after) const;
  void log_excerpt(const CatalogEntry& entry, DocumentView after);

  // Does nothing unless the collection is a time series. Hold the turn for the whole write.
  void prepare_for_many_measurements(SeriesTurn& turn);
  // For an update of one measurement, or in a transaction. Call it with no lock held.
  void prepare_to_move_measurement(const TimeSeries& definition, SeriesTurn& turn);
  // For a batch from find_buckets().
  void change_measurements(std::span<const Record> batch, const TimeSeries& definition,
                           SeriesBatch& steps, const Ownership& ownership, StatementResult& result);
  // It matches nothing if the bucket has changed since it was seen, or the work takes its rows.
  Effect change_bucket(SeriesWriter& series, const SeenBucket& seen);
  bool needs_rows(const CatalogEntry& entry) const;

  WriteCommand& command_;
  Writer& writer_;
  const Namespace& name_;
  std::size_t index_;
  const WriteStatement& statement_;
  query::Environment& environment_;

  Value hint_;
  Value id_;  // Set if the filter is just an _id, which then needs no plan.
  query::Filter filter_;
  std::optional<query::SortPattern> sort_;
  std::optional<query::Update> update_;  // Empty for a delete.
  std::optional<query::Projection> projection_;
  Builder updated_;
  std::optional<Document> moved_;
  Buffer edits_;
};

}  // namespace ostraca::shard
