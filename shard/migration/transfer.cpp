#include "shard/migration/transfer.h"

#include <algorithm>

#include "shard/transaction/outcomes.h"
#include "shard/transaction/sequencer.h"

namespace ostraca::shard {
namespace {

constexpr std::size_t kBatchBytes = std::size_t{2} << 20;
constexpr std::size_t kItemOverheadBytes = 16;
// A round of this many changed records takes a few milliseconds.
constexpr std::size_t kFewChanges = 256;
// If changes keep coming faster than they are sent, multi-document writes are held back from the
// first of these rounds on, and all writes in the second.
constexpr int kLullRound = 4;
constexpr int kLastRound = 8;

CatalogEntry require_owner(Engine& engine, const PullRange& request) {
  CatalogEntry entry = engine.read(request.ns).entry;
  require_below_fence(entry, request.ns, request.fence);
  require_shard_key_index(entry, request.ns);
  cluster::KeyRanges foreign(request.range);
  foreign.subtract(entry.placement->owned);
  if (!foreign.empty()) {
    fail(ErrorCode::kIllegalOperation, "this shard does not own the range of {} that is to move",
         request.ns.full());
  }
  return entry;
}

template <class Item>
std::deque<Item> to_queue(std::vector<Item> items) {
  return {std::make_move_iterator(items.begin()), std::make_move_iterator(items.end())};
}

}  // namespace

// A reply with copies of its items. The first item always fits, so none can be too large.
class Transfer::Batch {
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

// The watcher comes before the snapshot, so that it reports whatever the snapshot lacks.
Transfer::Transfer(Engine& engine, const PullRange& first)
    : engine_(engine),
      next_(first),
      term_(engine.sequencer().require_term()),
      entry_(require_owner(engine, first)),
      watcher_(engine.watch_records(entry_.collection->table)),
      previous_(engine.read(first.ns).snapshot),
      current_(previous_),
      copy_(find_records_in_range(current_, entry_.collection,
                                  require_shard_key_index(entry_, first.ns), first.range.min,
                                  first.range.max)),
      outcomes_(to_queue(engine.outcomes().export_since({}))) {}

Document Transfer::next_batch(Stamp& last_write) {
  if (round_over_) begin_round(last_write);
  ++next_.batch;
  Document reply;
  net::run_blocking([&] {
    Batch batch;
    // All deletes come first, since a new document may take over a unique value from another.
    round_over_ =
        add_copies(batch) && add_deletes(batch) && add_inserts(batch) && add_outcomes(batch);
    const PullRange::End end = frozen_ ? PullRange::End::kTransfer : PullRange::End::kRound;
    reply = batch.finish(round_over_ ? end : PullRange::End::kNothing);
  });
  current_.require_live(entry_.collection->table);
  return reply;
}

// A member that followed another in between may have copied a checkpoint, which no watcher sees.
void Transfer::require_same_term() const {
  if (engine_.sequencer().term() == term_) return;
  fail(ErrorCode::kInterruptedDueToReplStateChange, "the donor stepped down during the move");
}

void Transfer::note_changes(const std::vector<RecordId>& ids) {
  std::deque<RecordId> all;
  std::ranges::set_union(changed_, ids, std::back_inserter(all));
  changed_ = std::move(all);
}

void Transfer::begin_round(Stamp& last_write) {
  const Namespace& name = next_.ns;
  ++round_;
  note_changes(unsettled_);
  note_changes(watcher_->take());
  if (!lull_ && (changed_.size() <= kFewChanges || round_ >= kLullRound)) {
    lull_.emplace(engine_, name);
    // A write that had to be waited for may have left too much for a short freeze.
    note_changes(watcher_->take());
  }
  if (lull_ && (changed_.size() <= kFewChanges || round_ >= kLastRound)) {
    Writer writer(engine_, last_write);
    writer.run([&] {
      require_same_term();
      require_below_fence(writer.open(name), name, next_.fence);
      freeze(writer, name);
    });
    frozen_ = true;
    lull_.reset();
  }

  previous_ = std::exchange(current_, engine_.read(name).snapshot);
  unsettled_ = watcher_->take();
  note_changes(unsettled_);
  outcomes_ = to_queue(engine_.outcomes().export_since(previous_.time()));
}

std::optional<DocumentView> Transfer::read(const Snapshot& snapshot, const RecordId& id,
                                           std::string& value) const {
  if (!snapshot.get(record_key(entry_.collection->table, id), value)) return std::nullopt;
  const DocumentView document = record_document(value);
  if (!next_.range.contains(entry_.placement->key->key_of(document))) return std::nullopt;
  return document;
}

bool Transfer::add_copies(Batch& batch) {
  while (copy_) {
    for (; !copies_.empty(); copies_ = copies_.subspan(1)) {
      if (!batch.add_document(copies_.front().document)) return false;
    }
    copies_ = copy_->next();
    if (copies_.empty()) copy_.reset();
  }
  return true;
}

bool Transfer::add_deletes(Batch& batch) {
  std::string old_value;
  std::string new_value;
  for (; !changed_.empty(); changed_.pop_front()) {
    net::check_interrupt();
    const RecordId& id = changed_.front();
    const std::optional<DocumentView> before = read(previous_, id, old_value);
    const std::optional<DocumentView> after = read(current_, id, new_value);
    if (before && after && before->bytes() == after->bytes()) continue;
    if (before && !batch.add_delete((*before)["_id"])) return false;
    if (after) inserts_.push_back(id);
  }
  return true;
}

bool Transfer::add_inserts(Batch& batch) {
  std::string value;
  for (; !inserts_.empty(); inserts_.pop_front()) {
    const std::optional<DocumentView> document = read(current_, inserts_.front(), value);
    if (document && !batch.add_document(*document)) return false;
  }
  return true;
}

bool Transfer::add_outcomes(Batch& batch) {
  for (; !outcomes_.empty(); outcomes_.pop_front()) {
    if (!batch.add_outcomes(outcomes_.front().view())) return false;
  }
  return true;
}

}  // namespace ostraca::shard
