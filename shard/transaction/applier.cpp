#include "shard/transaction/applier.h"

#include <algorithm>

#include "shard/storage/store.h"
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
    std::vector<RecordId> taken(ids_.begin(), ids_.end());
    ids_.clear();
    return taken;
  }

  void note(std::string_view key) {
    if (table_of(key) == table_) ids_.insert(trailing_record_id(key));
  }

 private:
  Applier& applier_;
  TableId table_;
  std::set<RecordId> ids_;
};

Applier::Applier(Store& store, Catalog& catalog, OutcomeTable& outcomes, Sequencer& sequencer,
                 std::function<void(bool)> on_role_change)
    : store_(store),
      catalog_(catalog),
      outcomes_(outcomes),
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
  store_.resume(progress_.index, progress_.time);
  sequencer_.publish(progress_.time, progress_.ceiling);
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
  for (ByteReader reader(write_set.items); !reader.done();) {
    const Item item = Item::read(reader);
    if (!item.is_change()) break;
    store_.stage(item.change(), write_set.time);
  }
  staged_.push_back(write_set);
}

void Applier::commit_staged() {
  if (staged_.empty()) return;
  store_.commit();
  const std::lock_guard lock(watchers_mutex_);
  for (const LoggedWriteSet& write_set : staged_) apply_in_memory(write_set);
  staged_.clear();
  sequencer_.publish(progress_.time, progress_.ceiling);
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
        break;
      case ItemKind::kTotals: add_totals(decode_as<TotalsChange>(item.value)); break;
      case ItemKind::kOutcomes: outcomes_.apply(item.value, write_set.time); break;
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
  outcomes_.save(progress_.time, [this](const Change& row) { store_.stage(row, progress_.time); });
  progress_.last_table = static_cast<std::uint64_t>(catalog_.last_table());
  Buffer progress;
  progress.put(progress_);
  store_.stage({progress_key(), progress.view()}, progress_.time);
  store_.commit();
  store_.flush(progress_.index, wait);
}

void Applier::start_leading(replication::Term term) {
  sequencer_.start_leading(term);
  on_role_change_(true);
}

void Applier::stop_leading() {
  sequencer_.stop_leading();
  on_role_change_(false);
}

replication::Index Applier::create_checkpoint(const std::string& directory) {
  flush(true);
  store_.create_checkpoint(directory);
  return progress_.index;
}

void Applier::install_checkpoint(const std::string& directory) {
  resume_from(store_.install_checkpoint(directory));
}

std::unique_ptr<ChangedRecords> Applier::watch_records(TableId table) {
  return std::make_unique<Watcher>(*this, table);
}

}  // namespace ostraca::shard
