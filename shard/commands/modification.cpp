#include "shard/commands/modification.h"

#include <algorithm>

#include "server/query/match/searches.h"
#include "server/query/metadata.h"
#include "shard/catalog/owning.h"
#include "shard/catalog/text_index.h"
#include "shard/commands/routing.h"
#include "shard/commands/storable.h"
#include "shard/index/documents.h"
#include "shard/migration/load.h"
#include "shard/planner/series_scan.h"
#include "shard/transaction/multi_write_gate.h"
#include "shard/transaction/transaction_table.h"

namespace ostraca::shard {
namespace {

using Returning = WriteRequest::Returning;

constexpr std::size_t kCandidatesAtOnce = 256;
constexpr std::size_t kUpdateHeadroomBytes = 128;

}  // namespace

Modification::Modification(WriteCommand& command, std::size_t index,
                           query::Environment& environment)
    : command_(command),
      writer_(command.writer),
      name_(command.request.collection),
      index_(index),
      statement_(command.request.statements[index]),
      environment_(environment),
      hint_(statement_.hint) {
  if (statement_.multi && command.context.txn_number) {
    fail(ErrorCode::kInvalidOptions, "A write to many documents cannot be a retryable write");
  }
  if (statement_.multi && !statement_.sort.empty()) {
    fail(ErrorCode::kFailedToParse, "Cannot specify sort with multi=true");
  }
  if (statement_.hint.is_missing()) id_ = query::id_equality(statement_.filter);
  // The _id index has the default collation, which the statement's own may differ from.
  if (!statement_.collation.empty() && !id_.is_number()) id_ = {};
  const DocumentView projection = command.request.projection;
  if (id_.is_missing() || statement_.upsert || !projection.empty()) {
    filter_ = query::parse_scan_filter(statement_.filter, environment);
  }
  if (statement_.upsert) query::check_upsert_filter(filter_);
  // An _id leaves nothing to choose among.
  if (!statement_.sort.empty() && id_.is_missing()) parse_sort();
  if (!projection.empty()) {
    projection_ = query::Projection::for_find(projection, std::make_shared<query::Filter>(filter_),
                                              environment);
    if (projection_->is_positional() && command.request.returning == Returning::kNewDocument) {
      fail(ErrorCode::kBadValue, "A positional projection cannot be applied to the new document");
    }
  }
  if (statement_.update.is_missing()) return;
  update_.emplace(statement_.update,
                  query::UpdateOptions{statement_.array_filters, statement_.constants,
                                       statement_.upserts_supplied},
                  environment);
  if (statement_.multi && update_->is_replacement()) {
    fail(ErrorCode::kFailedToParse, "multi update is not supported for replacement-style update");
  }
}

void Modification::parse_sort() {
  if (query::is_natural_order(statement_.sort, hint_)) {
    hint_ = statement_.sort;
  } else {
    sort_.emplace(statement_.sort, environment_.collator);
  }
}

// Where the _id index cannot answer.
void Modification::forget_id() {
  if (id_.is_missing()) return;
  filter_ = query::parse_filter(statement_.filter, environment_);
  if (!statement_.sort.empty()) parse_sort();
  id_ = {};
}

void Modification::run(StatementResult& result) {
  SeriesTurn turn;
  if (statement_.multi) prepare_for_many_measurements(turn);
  if (statement_.multi && id_.is_missing()) {
    change_all(result);
    if (result.count != 0 || !statement_.upsert) return;
  }
  StatementResult attempt;
  writer_.run([&] { change_one(attempt = {}, turn); });
  result = std::move(attempt);
  result.moved = std::move(moved_);
}

void Modification::change_one(StatementResult& result, SeriesTurn& turn) {
  moved_.reset();
  const CatalogEntry& entry = command_.open();
  if (entry.collection && entry.collection->series && !statement_.multi) {
    prepare_to_move_measurement(*entry.collection->series, turn);
  }
  Target target(writer_);
  bool found = lock_first_match(entry, target);
  if (!found && statement_.upsert && id_.is_missing()) {
    // Of two like upserts that both found nothing, the second must find the first's document.
    writer_.lock(upsert_lock());
    found = lock_first_match(entry, target);
  }
  if (found) {
    result.count = 1;
    if (!change(entry, target, result.document)) return;
    if (target.series != nullptr) target.series->finish();
    result.modified = update_ ? 1 : 0;
  } else if (statement_.upsert) {
    upsert(entry, result);
  } else {
    return;
  }
  command_.record(index_, {.modified = static_cast<std::int32_t>(result.modified),
                           .upserted_id = result.upserted_id,
                           .document = result.document ? Value(*result.document) : Value()});
}

void Modification::change_all(StatementResult& result) {
  // A transaction has a pass of its own.
  std::optional<MultiWriteGate::Pass> pass;
  if (!command_.context.transaction) pass.emplace(writer_.engine().multi_writes(), name_);
  // The pass keeps these ranges here to the end, so only this step checks the route.
  Ownership ownership;
  std::optional<RecordStream> candidates;
  TableId table{};
  std::shared_ptr<const TimeSeries> series;
  writer_.run([&] {
    candidates.reset();
    open_routed(writer_, command_.context, name_);  // Any range may hold a match.
    const CatalogEntry& entry = command_.open();
    if (!entry.collection) return entry.refuse_view();
    table = entry.collection->table;
    series = entry.collection->series;
    ownership = ownership_for(command_.context, entry);
    candidates = search(entry, ownership, series ? find_buckets : find_records);
  });
  if (!candidates) return;

  const auto open = [&]() -> const CatalogEntry& {
    const CatalogEntry& entry = writer_.open(name_);
    if (!entry.collection || entry.collection->table != table) {
      fail(ErrorCode::kQueryPlanKilled, "{} was dropped during the write", name_.full());
    }
    return entry;
  };
  // Each batch of measurements rewrites their buckets.
  const std::size_t at_once = series ? kMaxBucketRows : kCandidatesAtOnce;
  SeriesBatch measurements{writer_, open};
  for (std::span<const Record> batch; !(batch = candidates->next(at_once)).empty();) {
    if (series) {
      change_measurements(batch, *series, measurements, ownership, result);
    } else {
      change_batch(batch, open, nullptr, ownership, result);
    }
  }
  note_search(*candidates);
}

std::vector<Modification::Effect> Modification::change_batch(
    std::span<const Record> batch, FunctionRef<const CatalogEntry&()> open,
    SeriesBatch* measurements, const Ownership& ownership, StatementResult& result) {
  std::vector<Effect> effects(batch.size());
  Target target(writer_);
  std::optional<Document> unused;
  const auto change_at = [&](const CatalogEntry& entry, std::size_t at) {
    effects[at] = {};
    if (!lock_and_check(*entry.collection, ownership, batch[at], target)) return;
    effects[at] = {1, change(entry, target, unused)};
  };
  const auto change_measurement = [&](SeriesWriter& series, std::size_t at) {
    if (is_bucket(batch[at])) {
      effects[at] = change_bucket(series, SeenBucket::decode(batch[at].document));
    } else {
      target.series = &series;
      change_at(series.entry(), at);
    }
  };
  const auto count_effects = [&] {
    const std::size_t done = measurements != nullptr ? measurements->done : writer_.steps_done();
    for (const Effect effect : std::span(effects).first(done)) {
      result.count += effect.matched;
      result.modified += effect.changed && update_ ? effect.matched : 0;
    }
  };
  try {
    if (measurements != nullptr) {
      measurements->run(batch.size(), change_measurement);
    } else {
      writer_.run(batch.size(), [&](std::size_t at) { change_at(open(), at); });
    }
  } catch (const Error&) {
    count_effects();
    throw;
  }
  count_effects();
  return effects;
}

bool Modification::change(const CatalogEntry& entry, Target& target,
                          std::optional<Document>& returned) {
  const bool is_segmented = target.is_segmented();
  if (is_segmented) {
    if (const std::optional<bool> changed = change_head(entry, target, returned)) return *changed;
  }
  const DocumentView before = is_segmented ? target.record.whole() : target.searched;
  require_staying(writer_, command_.context, entry, before);
  note_touch(entry, before);
  const Returning returning = command_.request.returning;
  if (returning == Returning::kOldDocument) returned = project(before);
  if (!update_) {
    erase(entry, target, before);
    return true;
  }

  auto [after, changed] = apply_update(before, target.position);
  Document rebuilt;
  if (update_->is_replacement()) {
    after = prepare_new_document(after, command_.timestamp_clock(), rebuilt);
    changed = changed || after.bytes() != before.bytes();
  } else {
    check_size_and_nesting(after);
  }
  if (returning == Returning::kNewDocument) returned = project(after);
  if (!changed) return false;
  command_.validate(entry, before, after);
  require_staying(writer_, command_.context, entry, after);
  if (changes_shard_key(entry, before, after) && hand_over(entry, after)) {
    writer_.engine().transactions().key_holds().begin_hand_over(name_,
                                                                *transaction_of(command_.context));
    erase(entry, target, before);
    return true;
  }
  if (target.series != nullptr) {
    target.series->replace_found(after);
    writer_.events().add_update(entry, after, before, edits_.view());
    return true;
  }
  const bool excerpts = is_segmented && suits_excerpt(entry, after);
  replace_document(
      writer_, name_, target.id, before, after,
      [this](const query::FieldPath& path) { return update_->may_change(path); },
      excerpts ? Rewrite::kChangedSegments : Rewrite::kEverything);
  if (excerpts) {
    log_excerpt(entry, after);
  } else {
    writer_.events().add_update(entry, target.id, before, edits_.view());
  }
  return true;
}

void Modification::erase(const CatalogEntry& entry, Target& target, DocumentView document) {
  if (target.series != nullptr) {
    target.series->erase_found();
  } else {
    erase_document(writer_, name_, target.id, document);
  }
  writer_.events().add_delete(entry, document);
}

query::Update::Result Modification::apply_update(DocumentView document, int position,
                                                 std::span<const query::OmittedArray> omitted) {
  updated_.reserve(document.byte_size() + kUpdateHeadroomBytes);
  query::UpdateContext context = update_context(position);
  edits_.clear();
  context.edits = &edits_;
  context.omitted = omitted;
  return update_->apply(document, context, updated_);
}

bool Modification::changes_shard_key(const CatalogEntry& entry, DocumentView before,
                                     DocumentView after) const {
  if (!entry.sharded()) return false;
  const cluster::ShardKey& key = *entry.placement->key;
  const auto may_change = [this](const query::FieldPath& path) {
    return path.dotted() != "_id" && update_->may_change(path);
  };
  if (std::ranges::none_of(key.paths(), may_change)) return false;
  if (key.key_of(before) == key.key_of(after)) return false;
  if (statement_.multi) {
    fail(ErrorCode::kInvalidOptions, "A write to many documents cannot change their shard key");
  }
  return true;
}

bool Modification::hand_over(const CatalogEntry& entry, DocumentView document) {
  const Context& context = command_.context;
  if (!context.route) require_owned(entry, document);
  if (is_owned(entry, document)) return false;
  if (!context.route->hand_over || !context.transaction) {
    fail(kWouldChangeOwningShard, "The document's new shard key belongs to another shard");
  }
  moved_.emplace(document);
  return true;
}

void Modification::upsert(const CatalogEntry& entry, StatementResult& result) {
  const Document seeded = update_->upsert(filter_, update_context(query::kNoPosition));
  Document rebuilt;
  const DocumentView document = prepare_new_document(
      seeded, update_->is_replacement() ? command_.timestamp_clock() : nullptr, rebuilt);
  command_.validate(entry, {}, document);
  if (!hand_over(entry, document)) command_.insert(entry, document);
  result.count = 1;
  result.upserted_id = OwnedValue(document.front().value);
  if (command_.request.returning == Returning::kNewDocument) result.document = project(document);
}

query::UpdateContext Modification::update_context(int position) {
  return {position, update_->needs_time() ? writer_.engine().clock().tick() : ClusterTime()};
}

Document Modification::project(DocumentView document) const {
  if (!projection_) return Document(document);
  Builder out;
  Arena scratch;
  const bool annotates = query::may_read_metadata(command_.request.projection);
  const Document annotated =
      annotates ? query::with_search_metadata(filter_, document) : Document();
  projection_->apply(annotates ? annotated.view() : document, out, scratch);
  Builder bare;
  query::add_without_metadata(out.finish_view(), bare);
  return bare.finish();
}

}  // namespace ostraca::shard
