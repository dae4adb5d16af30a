// The parts of a Modification that are particular to time-series collections.
#include <algorithm>
#include <array>
#include <memory>
#include <mutex>

#include "server/net/sync.h"
#include "server/net/task.h"
#include "shard/commands/modification.h"
#include "shard/commands/storable.h"
#include "shard/migration/load.h"
#include "shard/planner/series_scan.h"
#include "shard/transaction/sequencer.h"
#include "shard/transaction/transaction_table.h"

namespace ostraca::shard {
namespace {

constexpr std::size_t kTurns = 64;
// The write that a transaction waits for may be waiting for one of its locks.
constexpr std::chrono::seconds kTransactionPatience{1};

MultiWriteGate& gate_for_movers() {
  static MultiWriteGate gate;
  return gate;
}

MultiWriteGate& gate_for_deletes() {
  static MultiWriteGate gate;
  return gate;
}

net::Mutex& turn_to_relabel(TableId table) {
  static std::array<net::Mutex, kTurns> turns;
  return turns[static_cast<std::size_t>(table) % kTurns];
}

bool changes_only_meta(Value update, const TimeSeries& definition) {
  if (!update.is_document()) return false;
  for (const auto& [name, fields] : update.as_document()) {
    for (const auto& [path, operand] : fields.as_document()) {
      if (!definition.is_meta(path)) return false;
      if (name == "$rename" && !definition.is_meta(operand.as_string())) return false;
    }
  }
  return true;
}

bool may_move(const query::Update& update, const TimeSeries& definition) {
  return update.may_change(query::FieldPath(definition.time_field)) ||
         (!definition.meta_field.empty() &&
          update.may_change(query::FieldPath(definition.meta_field)));
}

void pass_until_end(Transaction& transaction, const Namespace& name) {
  MultiWriteGate& gate = gate_for_movers();
  if (std::ranges::count(gate.owners(name), &transaction) != 0) return;
  const net::TimeLimit limit(net::Clock::now() + kTransactionPatience, ErrorCode::kLockTimeout);
  transaction.at_end([pass = std::make_shared<MultiWriteGate::Pass>(
                          gate, name, &transaction)]() mutable { pass.reset(); });
}

void add_rows(const TimeSeries& definition, const SeenBucket& seen, Arena& arena,
              std::vector<Record>& records) {
  net::cooperate();
  Measurements rows;
  unpack(definition, Bucket(seen.bytes), seen.meta, arena, rows);
  const RecordId series = Series{BucketKey::parse(seen.key)->series}.record();
  for (const Measurement& row : rows) records.push_back({series, row.document});
}

}  // namespace

void Modification::prepare_to_move_measurement(const TimeSeries& definition, SeriesTurn& turn) {
  if (!update_ || turn.among_movers || !may_move(*update_, definition)) return;
  if (Transaction* transaction = transaction_of(command_.context)) {
    return pass_until_end(*transaction, name_);
  }
  turn.among_movers.emplace(gate_for_movers(), name_);
}

void Modification::prepare_for_many_measurements(SeriesTurn& turn) {
  const auto collection = writer_.engine().catalog().find(name_).collection;
  if (!collection || !collection->series) return;
  forget_id();
  if (update_ && !changes_only_meta(statement_.update, *collection->series)) {
    fail(ErrorCode::kInvalidOptions,
         "An update of many measurements may use only operators on the metaField; "
         "updateOne and findAndModify can change any field");
  }
  if (writer_.in_transaction()) return prepare_to_move_measurement(*collection->series, turn);
  if (update_) {
    turn.among_updates = std::unique_lock(turn_to_relabel(collection->table));
    turn.to_deletes.emplace(gate_for_deletes(), name_);
  } else {
    turn.among_deletes.emplace(gate_for_deletes(), name_);
  }
  turn.to_movers.emplace(gate_for_movers(), name_);
  // A prepare or a large commit is hidden from writers until it is applied.
  writer_.engine().sequencer().wait_for_stamped(writer_.term());
}

void Modification::change_measurements(std::span<const Record> batch, const TimeSeries& definition,
                                       SeriesBatch& steps, const Ownership& ownership,
                                       StatementResult& result) {
  std::vector<Record> buckets;
  std::ranges::copy_if(batch, std::back_inserter(buckets), is_bucket);
  const std::vector<Effect> effects = change_batch(buckets, steps.open, &steps, ownership, result);

  std::vector<Record> rows;
  Arena arena;
  for (auto effect = effects.begin(); const Record& candidate : batch) {
    if (!is_bucket(candidate)) {
      rows.push_back(candidate);
    } else if ((effect++)->matched == 0) {
      add_rows(definition, SeenBucket::decode(candidate.document), arena, rows);
    }
    if (arena.used_bytes() < query::Batch::kTargetBytes && &candidate != &batch.back()) continue;
    change_batch(rows, steps.open, &steps, ownership, result);
    rows.clear();
    arena.clear();
  }
}

bool Modification::needs_rows(const CatalogEntry& entry) const {
  const Collection& collection = *entry.collection;
  if (entry.frozen() || !collection.rollups.empty()) return true;
  const bool validates = collection.validation && !command_.request.bypass_validation;
  return update_ && (validates || update_->needs_position());
}

Modification::Effect Modification::change_bucket(SeriesWriter& series, const SeenBucket& seen) {
  const CatalogEntry& entry = series.entry();
  if (needs_rows(entry) || !series.lock_bucket(seen)) return {};
  const Collection& collection = *entry.collection;
  const TimeSeries& definition = *collection.series;
  const Bucket bucket(seen.bytes);
  const auto rows = static_cast<std::int64_t>(bucket.rows());
  // It stands for all the rows: an update of many reads no other field, and a shard key has none.
  const Document before{{definition.time_field, bucket.first_time()},
                        {definition.meta_field, seen.meta}};
  note_touch(entry, before.view());
  if (!update_) {
    series.erase_bucket(seen);
    writer_.events().add_bucket_delete(entry, BucketDescription::of_change(collection, seen));
    return {rows, true};
  }
  const auto [after, changed] = apply_update(before, query::kNoPosition);
  if (!changed) return {rows, false};
  check_size_and_nesting(after);
  if (changes_shard_key(entry, before, after) || edits_.empty() ||
      !series.relabel_bucket(seen, definition.meta_of(after))) {
    return {};
  }
  writer_.events().add_bucket_update(entry, after, BucketDescription::of_change(collection, seen),
                                     edits_.view());
  return {rows, true};
}

}  // namespace ostraca::shard
