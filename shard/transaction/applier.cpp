#include "shard/transaction/applier.h"

#include <algorithm>

#include "shard/storage/store.h"
#include "shard/transaction/ledger.h"
#include "shard/transaction/outcomes.h"
#include "shard/transaction/sequencer.h"

namespace ostraca::shard {
namespace {

// Larger batches would only make the first of their writers wait for the last.
constexpr std::size_t kBatchBytes = std::size_t{1} << 20;

std::string progress_key() { return table_prefix(TableId::kBookkeeping) + "progress"; }

std::string totals_key(TableId table) {
  return table_prefix(TableId::kTotals) + table_prefix(table);
}

// Calls `visit` for each item of the transaction's steps that is no change of a key.
void for_each_other_item(const LoggedTransaction& transaction,
                         FunctionRef<void(const Item&)> visit) {
  for (const std::string_view piece : transaction.pieces) {
    for (ByteReader steps(piece); !steps.done();) {
      for (ByteReader items(LoggedWriteSet::read(steps).items); !items.done();) {
        const Item item = Item::read(items);
        if (!item.is_change()) visit(item);
      }
    }
  }
}

// One for each table, so that a count never sees part of the transaction.
std::vector<TotalsChange> sum_totals(const LoggedTransaction& transaction) {
  std::vector<TotalsChange> sums;
  for_each_other_item(transaction, [&sums](const Item& item) {
    if (item.kind != ItemKind::kTotals) return;
    const auto change = decode_as<TotalsChange>(item.value);
    const auto sum = std::ranges::find(sums, change.table, &TotalsChange::table);
    if (sum == sums.end()) return sums.push_back(change);
    sum->documents += change.documents;
    sum->bytes += change.bytes;
    sum->last_record = std::max(sum->last_record, change.last_record);
  });
  return sums;
}

bool is_committed(const LoggedTransaction& ended) { return ended.committed_at != ClusterTime(); }

}  // namespace

class Applier::Watcher final : public ChangedRecords {
 public:
  Watcher(Applier& applier, TableId table) : applier_(applier), table_(table) {
    const std::lock_guard lock(applier_.watchers_mutex_);
    applier_.watchers_.push_back(this);
  }
  ~Watcher() override {
    const std::lock_guard lock(applier_.watchers_mutex_);
    std::erase(applier_.watchers_, this);
  }

  std::vector<RecordId> take() override {
    const std::lock_guard lock(applier_.watchers_mutex_);
    // A snapshot may show a prepared transaction's changes before the applier has noted them.
    if (applier_.undecided_) {
      for (const auto& prepared : *applier_.undecided_) note(prepared->changes);
    }
    std::vector<RecordId> taken(ids_.begin(), ids_.end());
    ids_.clear();
    return taken;
  }

  void note(std::string_view key) {
    if (table_of(key) == table_) ids_.insert(trailing_record_id(key));
  }
  void note(const Overlay& changes) {
    for (const Change& change : changes) note(change.key);
  }

 private:
  Applier& applier_;
  TableId table_;
  std::set<RecordId> ids_;
};

Applier::Applier(Store& store, Catalog& catalog, OutcomeTable& outcomes, Ledger& ledger,
                 Sequencer& sequencer, std::function<void(bool)> on_role_change)
    : store_(store),
      catalog_(catalog),
      outcomes_(outcomes),
      ledger_(ledger),
      sequencer_(sequencer),
      on_role_change_(std::move(on_role_change)) {
  resume_from(store_.newest());
}

void Applier::resume_from(const Snapshot& stored) {
  std::string value;
  progress_ = stored.get(progress_key(), value) ? decode_as<Progress>(value) : Progress();
  saved_index_ = progress_.index;
  // The catalog goes first: a reader that finds it newer than its snapshot waits for the rest.
  catalog_.load(stored, progress_.time, static_cast<TableId>(progress_.last_table));
  for (const auto row = stored.scan(table_prefix(TableId::kTotals), table_end(TableId::kTotals));
       row->valid(); row->next()) {
    add_totals(decode_as<TotalsChange>(row->value()));
  }
  unsaved_totals_.clear();
  outcomes_.load(stored, progress_.time);
  ledger_.load(stored, progress_.time);
  sequencer_.set_origin({progress_.index, progress_.time});
  store_.resume(progress_.index, progress_.time, ledger_.undecided());
  const std::lock_guard lock(watchers_mutex_);
  publish();
}

void Applier::publish() {
  undecided_ = ledger_.undecided();
  sequencer_.publish(progress_.time, progress_.ceiling, undecided_);
}

replication::Index Applier::durable_index() const { return store_.flushed_marker(); }

ClusterTime Applier::applied_time() const { return sequencer_.applied_time(); }

void Applier::apply(std::span<const replication::CommittedEntry> entries) {
  for (const replication::CommittedEntry& entry : entries) {
    for (ByteReader reader(entry.payload); !reader.done();) stage(LoggedWriteSet::read(reader));
    progress_.index = entry.index;
    if (store_.staged_bytes() < kBatchBytes && &entry != &entries.back()) continue;
    commit_staged();
    if (store_.wants_flush()) flush(false);
  }
}

void Applier::stage(const LoggedWriteSet& write_set) {
  INVARIANT(write_set.time > progress_.time);
  progress_.time = write_set.time;
  std::shared_ptr<LoggedTransaction> ended;
  for (ByteReader reader(write_set.items); !reader.done();) {
    const Item item = Item::read(reader);
    if (item.is_change()) {
      store_.stage(item.change(), write_set.time);
    } else if (Ledger::takes(item.kind)) {
      if (auto taken = ledger_.apply(item, write_set.time)) ended = std::move(taken);
    }
  }
  if (ended && is_committed(*ended)) {
    if (ended->stage == Ledger::Stage::kSteps) ended->changes = changes_of_steps(ended->pieces);
    // Its time may be below those staged before it, but not on its own keys, which are locked.
    for (const Change& change : ended->changes) store_.stage(change, ended->committed_at);
  }
  staged_.push_back({write_set, std::move(ended)});
}

void Applier::commit_staged() {
  if (staged_.empty()) return;
  store_.commit();
  {
    const std::lock_guard lock(watchers_mutex_);
    for (const auto& [write_set, ended] : staged_) {
      apply_in_memory(write_set);
      if (ended && is_committed(*ended)) apply_commit(*ended);
    }
    publish();
    for (KeyObserver* observer : observers_) observer->published();
  }
  for (const auto& [write_set, ended] : staged_) {
    if (!ended) continue;
    ledger_.release(ended->id);
    ended->decide(is_committed(*ended) ? std::optional(ended->committed_at) : std::nullopt);
  }
  staged_.clear();
}

void Applier::apply_commit(const LoggedTransaction& transaction) {
  for (Watcher* watcher : watchers_) watcher->note(transaction.changes);
  for (KeyObserver* observer : observers_) {
    for (const Change& change : transaction.changes) observer->note(change);
  }
  for (const TotalsChange& sum : sum_totals(transaction)) add_totals(sum);
  for_each_other_item(transaction, [this](const Item& item) {
    // Above every snapshot that lacked them, which the commit time need not be.
    if (item.kind == ItemKind::kOutcomes) outcomes_.apply(item.value, progress_.time);
  });
}

// No writer, here or on a later primary, may be given the id of a record that it will insert.
void Applier::reserve_records(const TransactionId& prepared) {
  const Ledger::Entry transaction = ledger_.find(prepared, Ledger::Stage::kPrepared);
  if (!transaction) return;  // This batch decides it too.
  for (const TotalsChange& sum : sum_totals(*transaction)) {
    add_totals({.table = sum.table, .last_record = sum.last_record});
  }
}

void Applier::apply_in_memory(const LoggedWriteSet& write_set) {
  std::vector<Change> catalog_rows;
  for (ByteReader reader(write_set.items); !reader.done();) {
    const Item item = Item::read(reader);
    // Totals may be those of a collection that this write set creates.
    if (!item.is_change()) apply_catalog_rows(catalog_rows, write_set.time);
    switch (item.kind) {
      case ItemKind::kPut:
      case ItemKind::kErase:
        if (Catalog::is_row(item.key)) catalog_rows.push_back(item.change());
        for (Watcher* watcher : watchers_) watcher->note(item.key);
        for (KeyObserver* observer : observers_) observer->note(item.change());
        break;
      case ItemKind::kTotals: add_totals(decode_as<TotalsChange>(item.value)); break;
      case ItemKind::kOutcomes: outcomes_.apply(item.value, write_set.time); break;
      case ItemKind::kPrepare: reserve_records(decode_as<TransactionId>(item.key)); break;
      case ItemKind::kSteps:
      case ItemKind::kCommit:
      case ItemKind::kAbort:
      case ItemKind::kDiscard:
      case ItemKind::kDecision:
      case ItemKind::kForget:
      case ItemKind::kEvents: break;
      case ItemKind::kCeiling:
        progress_.ceiling = std::max(progress_.ceiling,
                                     ClusterTime::from_bits(decode_as<std::uint64_t>(item.value)));
        break;
      default: fail(ErrorCode::kUnsupportedFormat, "The log holds an item of an unknown kind");
    }
  }
  apply_catalog_rows(catalog_rows, write_set.time);
}

void Applier::apply_catalog_rows(std::vector<Change>& rows, ClusterTime time) {
  if (rows.empty()) return;
  for (const TableId table : catalog_.apply(rows, time)) {
    store_.drop_table(table, time);
    unsaved_totals_.insert(table);
  }
  rows.clear();
}

void Applier::add_totals(const TotalsChange& change) {
  const auto table = static_cast<TableId>(change.table);
  const std::shared_ptr<Totals> totals = catalog_.find_totals(table);
  if (!totals) return;  // The same write set dropped the collection.
  totals->documents += change.documents;
  totals->bytes += change.bytes;
  // A primary's writers raise this too.
  std::uint64_t last = totals->last_record;
  while (last < change.last_record &&
         !totals->last_record.compare_exchange_weak(last, change.last_record)) {
  }
  unsaved_totals_.insert(table);
}

void Applier::save_totals() {
  Buffer value;
  for (const TableId table : std::exchange(unsaved_totals_, {})) {
    const std::string key = totals_key(table);
    Change row{.key = key};
    if (const std::shared_ptr<Totals> totals = catalog_.find_totals(table)) {
      value.clear();
      value.put(TotalsChange{static_cast<std::uint64_t>(table), totals->documents, totals->bytes,
                             totals->last_record});
      row.value = value.view();
    }
    store_.stage(row, progress_.time);
  }
}

void Applier::flush(bool wait) {
  if (progress_.index == saved_index_ && !wait) return;
  saved_index_ = progress_.index;
  save_totals();
  const auto save_row = [this](const Change& row) { store_.stage(row, progress_.time); };
  outcomes_.save(save_row);
  ledger_.save(save_row);
  progress_.last_table = static_cast<std::uint64_t>(catalog_.last_table());
  Buffer progress;
  progress.put(progress_);
  store_.stage({progress_key(), progress.view()}, progress_.time);
  store_.commit();
  store_.flush(progress_.index, wait);
}

void Applier::start_leading(replication::Term term) {
  ledger_.start_leading(term);
  sequencer_.start_leading(term);
  on_role_change_(true);
}

void Applier::stop_leading() {
  sequencer_.stop_leading();
  ledger_.stop_leading();
  on_role_change_(false);
}

replication::Index Applier::create_checkpoint(const std::string& directory) {
  flush(true);
  store_.create_checkpoint(directory);
  return progress_.index;
}

void Applier::install_checkpoint(const std::string& directory) {
  resume_from(store_.install_checkpoint(directory));
  const std::lock_guard lock(watchers_mutex_);
  for (KeyObserver* observer : observers_) observer->replaced();
}

void Applier::add_observer(KeyObserver& observer) {
  const std::lock_guard lock(watchers_mutex_);
  observers_.push_back(&observer);
  observer.published();
}

void Applier::remove_observer(KeyObserver& observer) {
  const std::lock_guard lock(watchers_mutex_);
  std::erase(observers_, &observer);
}

std::unique_ptr<ChangedRecords> Applier::watch_records(TableId table) {
  return std::make_unique<Watcher>(*this, table);
}

}  // namespace ostraca::shard
