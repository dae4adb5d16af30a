#include "shard/migration/copier.h"

#include <algorithm>

#include "shard/bucket/series_writer.h"
#include "shard/index/documents.h"
#include "shard/transaction/outcomes.h"
#include "shard/transaction/sequencer.h"

namespace ostraca::shard {
namespace {

// Applying a larger one keeps the members of the recipient from their requests for too long.
constexpr std::size_t kBatchBytes = std::size_t{512} << 10;
constexpr std::size_t kItemOverheadBytes = 16;
constexpr std::size_t kMaxScannedRecords = 100'000;  // For one batch, however few are wanted.

template <class Item>
std::deque<Item> to_queue(std::vector<Item> items) {
  return {std::make_move_iterator(items.begin()), std::make_move_iterator(items.end())};
}

// Passes the locked record with this _id, if there is one, to `change`.
bool change_record(Writer& writer, const Collection& collection, Value id,
                   FunctionRef<void(const RecordId&, DocumentView)> change) {
  const std::optional<RecordId> record = find_record_id(writer, collection, id);
  if (!record) return false;
  std::string value;
  const std::optional<DocumentView> document = lock_record(writer, collection, *record, value);
  if (!document) return false;
  change(*record, *document);
  return true;
}

// False, with nothing done, unless the collection is a time series.
bool paste_series(const Paster& paster, std::size_t count,
                  FunctionRef<void(SeriesWriter&, std::size_t)> change) {
  const auto open = [&]() -> const CatalogEntry& { return paster.writer.open(paster.open().name); };
  SeriesBatch batch{paster.writer, open};
  batch.run(count, change);
  return batch.done == count;
}

}  // namespace

// A reply with copies of its items. The first item always fits, so none can be too large.
class Copier::Batch {
 public:
  bool add_delete(Value id) {
    if (!make_room(id.encoded_size())) return false;
    reply_.deleted_ids.push_back(arena_.copy(id));
    return true;
  }

  bool add_document(DocumentView document) {
    if (!make_room(document.byte_size())) return false;
    reply_.documents.push_back(arena_.copy_document(document));
    return true;
  }

  bool add_outcomes(std::string_view piece) {
    if (!make_room(piece.size())) return false;
    reply_.outcomes.push_back(arena_.copy_bytes(piece));
    return true;
  }

  Document finish(PullRange::End end) {
    reply_.end = end;
    return reply_.encode();
  }

 private:
  bool make_room(std::size_t bytes) {
    if (bytes_ != 0 && bytes_ + bytes > kBatchBytes) return false;
    bytes_ += bytes + kItemOverheadBytes;
    return true;
  }

  Arena arena_;
  PullRange::Reply reply_;
  std::size_t bytes_ = 0;
};

Copier::Copier(Engine& engine, std::shared_ptr<const Collection> collection, Selector wanted)
    : engine_(engine),
      term_(engine.sequencer().require_term()),
      collection_(std::move(collection)),
      wanted_(std::move(wanted)),
      watcher_(engine.watch_records(collection_->table)),
      previous_(engine.read(collection_->name).snapshot),
      current_(previous_) {}

void Copier::begin_copy(const Snapshot& snapshot, RecordStream records) {
  current_ = snapshot;
  copy_.emplace(std::move(records));
  outcomes_ = to_queue(engine_.outcomes().export_since({}));
}

std::size_t Copier::count_changes() {
  note_changes(std::exchange(unsettled_, {}));
  note_changes(watcher_->take());
  return changed_.size();
}

void Copier::begin_round(const Snapshot& snapshot) {
  // A prepared transaction may commit inside the snapshot, but is reported only once it has.
  if (snapshot.has_undecided(collection_->table)) {
    engine_.wait_for_closed_time(snapshot.time(), net::kNever, true);
  }
  previous_ = std::exchange(current_, snapshot);
  note_changes(unsettled_);
  unsettled_ = watcher_->take();
  note_changes(unsettled_);
  outcomes_ = to_queue(engine_.outcomes().export_since(previous_.time()));
  round_over_ = false;
}

Document Copier::next_batch(PullRange::End end_of_round) {
  Document reply;
  net::run_blocking([&] {
    Batch batch;
    // All deletes come first, since a new document may take over a unique value from another.
    round_over_ = add_copies(batch) &&
                  (collection_->series ? add_measurements(batch)
                                       : add_deletes(batch) && add_inserts(batch)) &&
                  add_outcomes(batch);
    reply = batch.finish(round_over_ ? end_of_round : PullRange::End::kNothing);
  });
  current_.require_live(collection_->table);
  return reply;
}

// A member that followed another in between may have copied a checkpoint, which no watcher sees.
void Copier::require_same_term() const {
  if (engine_.sequencer().term() == term_) return;
  fail(ErrorCode::kInterruptedDueToReplStateChange, "the donor stepped down during the move");
}

void Copier::note_changes(const std::vector<RecordId>& ids) {
  std::deque<RecordId> all;
  std::ranges::set_union(changed_, ids, std::back_inserter(all));
  changed_ = std::move(all);
}

std::optional<DocumentView> Copier::read(RecordReader& reader, const RecordId& id) const {
  const std::optional<DocumentView> document = reader.read(id);
  return document && wanted_(*document) ? document : std::nullopt;
}

bool Copier::add_copies(Batch& batch) {
  for (std::size_t scanned = 0; copy_; scanned += copies_.size()) {
    if (scanned >= kMaxScannedRecords) return false;
    for (; !copies_.empty(); copies_ = copies_.subspan(1)) {
      const DocumentView document = copies_.front().document;
      if (wanted_(document) && !batch.add_document(document)) return false;
    }
    copies_ = copy_->next();
    if (copies_.empty()) copy_.reset();
  }
  return true;
}

bool Copier::add_deletes(Batch& batch) {
  RecordReader previous(previous_, *collection_);
  RecordReader current(current_, *collection_);
  for (; !changed_.empty(); changed_.pop_front()) {
    net::check_interrupt();
    const RecordId& id = changed_.front();
    const std::optional<DocumentView> before = read(previous, id);
    const std::optional<DocumentView> after = read(current, id);
    if (before && after && before->bytes() == after->bytes()) continue;
    // A capped collection has to keep its order, so there a document is replaced where it is.
    const bool goes = before && !(after && collection_->is_capped());
    if (goes && !batch.add_delete((*before)["_id"])) return false;
    if (after) inserts_.push_back(id);
  }
  return true;
}

bool Copier::add_inserts(Batch& batch) {
  RecordReader current(current_, *collection_);
  for (; !inserts_.empty(); inserts_.pop_front()) {
    const std::optional<DocumentView> document = read(current, inserts_.front());
    if (document && !batch.add_document(*document)) return false;
  }
  return true;
}

// The differences are worked out twice, since all deletes must come first. A measurement has no _id
// of its own, so a delete carries all of it.
bool Copier::add_measurements(Batch& batch) {
  if (inserts_.empty() && !difference_) inserts_ = changed_;
  while (difference_ || !inserts_.empty()) {
    if (!difference_) {
      is_deleting_ = !changed_.empty();
      difference_.emplace(*collection_, previous_, current_, is_deleting_ ? changed_ : inserts_);
    }
    for (auto& rows = is_deleting_ ? difference_->lost : difference_->gained; !rows.empty();
         rows.pop_back()) {
      if (!wanted_(rows.back())) continue;
      if (!(is_deleting_ ? batch.add_delete(rows.back()) : batch.add_document(rows.back()))) {
        return false;
      }
    }
    difference_.reset();
  }
  return true;
}

bool Copier::add_outcomes(Batch& batch) {
  for (; !outcomes_.empty(); outcomes_.pop_front()) {
    if (!batch.add_outcomes(outcomes_.front().view())) return false;
  }
  return true;
}

void Paster::erase(const PullRange::Reply& batch) const {
  const auto erase_measurement = [&](SeriesWriter& series, std::size_t i) {
    const Value copy = batch.deleted_ids[i];
    if (!copy.is_document()) fail(ErrorCode::kProtocolError, "The donor sent no measurement");
    if (is_copy(copy.as_document()) && series.find(copy.as_document())) series.erase_found();
  };
  if (paste_series(*this, batch.deleted_ids.size(), erase_measurement)) return;
  writer.run(batch.deleted_ids.size(), [&](std::size_t i) {
    const Collection& collection = open();
    change_record(writer, collection, batch.deleted_ids[i],
                  [&](const RecordId& id, DocumentView document) {
                    if (is_copy(document)) erase_document(writer, collection.name, id, document);
                  });
  });
}

void Paster::insert(const PullRange::Reply& batch) const {
  std::span<const DocumentView> left = batch.documents;
  const auto insert_measurement = [&](SeriesWriter& series, std::size_t i) {
    series.insert(left[i]);
  };
  if (paste_series(*this, left.size(), insert_measurement)) left = {};
  const auto paste = [&](std::size_t i) {
    const Collection& collection = open();
    const DocumentView document = left[i];
    const auto replace = [&](const RecordId& id, DocumentView old_document) {
      replace_document(writer, collection.name, id, old_document, document);
    };
    if (collection.is_capped() && change_record(writer, collection, document["_id"], replace))
      return;
    insert_document(writer, collection.name, document);
  };
  while (!left.empty()) {
    try {
      writer.run(left.size(), paste);
      break;
    } catch (const Error& error) {
      const std::size_t at = writer.steps_done();
      if (error.code() != ErrorCode::kDuplicateKey || !set_aside || !set_aside(left[at])) throw;
      left = left.subspan(at + 1);
    }
  }
  writer.run(batch.outcomes.size(),
             [&](std::size_t i) { writer.record_outcomes(batch.outcomes[i]); });
}

}  // namespace ostraca::shard
