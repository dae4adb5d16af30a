#include "shard/index/backfill.h"

#include <algorithm>
#include <atomic>
#include <deque>
#include <limits>
#include <thread>
#include <unordered_set>

#include "server/net/task.h"
#include "server/query/sorter.h"
#include "shard/catalog/time_series.h"
#include "shard/index/documents.h"
#include "shard/index/entries.h"
#include "shard/index/series_entries.h"
#include "shard/index/stored_record.h"
#include "shard/transaction/sequencer.h"

namespace ostraca::shard {
namespace {

// One thread applies what they all write, so more would only wait for it.
constexpr unsigned kMaxThreads = 4;
constexpr std::uint64_t kRecordsPerClaim = std::uint64_t{1} << 16;
constexpr std::size_t kStretchBytes = std::size_t{8} << 20;
constexpr std::size_t kStepBytes = std::size_t{1} << 20;
// Staying close to the applier leaves room in the log for other writers.
constexpr std::size_t kMaxUnappliedSteps = 8;

// An entry travels through the sorter as one key: its own, its value, and the size of its own.
struct Entry {
  std::string_view key;
  std::string_view value;

  static Entry unpack(std::string_view packed) {
    const std::size_t end = packed.size() - sizeof(std::uint32_t);
    const auto key_size = load<std::uint32_t>(packed.data() + end);
    return {packed.substr(0, key_size), packed.substr(key_size, end - key_size)};
  }
  void pack(Buffer& packed) const {
    packed.clear();
    packed.append(key);
    packed.append(value);
    packed.put(static_cast<std::uint32_t>(key.size()));
  }
};

// Indexes as many neighbouring records as give kStretchBytes of entries. It reads them from a
// snapshot and writes the entries in their own order, in which the store takes them fastest.
//
// An entry is written under its record's lock, and only if the record has not changed since the
// snapshot. A record that has, or that needs an error reported, is indexed by itself instead.
class Stretch {
 public:
  explicit Stretch(const Backfill& backfill)
      : job_(backfill),
        writer_(backfill.engine, last_write_),
        entry_(backfill.engine.read(backfill.name).entry),
        collection_(backfill.require_present(entry_)),
        watcher_(backfill.engine.watch_records(collection_.table)) {
    for (const Index& index : collection_.indexes) {
      if (std::ranges::count(job_.indexes, index.table) == 0) continue;
      indexes_.push_back({&index});
      add_needed_fields(index, needed_);
    }
  }

  // Returns the first id that it has not reached.
  RecordId fill(const RecordId& first, const RecordId& end) {
    first_key_ = record_key(collection_.table, first);
    end_key_ = record_key(collection_.table, end);
    RecordId reached = read_records(end);
    mark_multikey();
    const std::unique_ptr<query::Source> entries = sorter_.finish();
    query::Batch batch;
    for (bool more = true; more;) {
      more = entries->next(batch);
      for (std::span<const query::Row> rest = batch.rows; !rest.empty();) {
        rest = rest.subspan(write_some(rest));
      }
    }
    job_.engine.wait(last_write_);
    return reached;
  }

 private:
  struct Filled {
    const Index* index;
    std::uint32_t multikey_fields = 0;
  };
  struct Pending {
    Entry entry;
    RecordId id;
    bool unique;
  };

  RecordId read_records(const RecordId& end) {
    const Snapshot snapshot = job_.engine.read(job_.name).snapshot;
    const auto cursor = snapshot.scan(first_key_, end_key_);
    for (RecordReader reader(snapshot, collection_); cursor->valid(); cursor->next()) {
      RecordId id = trailing_record_id(cursor->key());
      if (sorted_bytes_ >= kStretchBytes) return id;
      net::cooperate();
      reader.take(*cursor);
      if (!add_entries(id, reader.with(needed_))) index_alone(id);
    }
    return end;
  }

  // False if the document cannot be indexed, as its newest version perhaps can.
  bool add_entries(const RecordId& id, DocumentView document) {
    for (Filled& filled : indexes_) {
      try {
        keys_.compute(*filled.index, id, document);
      } catch (const Error&) {
        return false;
      }
      filled.multikey_fields |= keys_.multikey_fields();
      for (const std::string_view key : keys_.keys()) {
        Entry{key, keys_.value()}.pack(packed_);
        sorter_.add({{}, packed_.view()});
        sorted_bytes_ += packed_.size() + sizeof(query::Sorter::Entry);
      }
    }
    return true;
  }

  void mark_multikey() {
    if (std::ranges::none_of(indexes_, &Filled::multikey_fields)) return;
    writer_.run([this] {
      Collection collection = job_.require_present(writer_.open(job_.name));
      bool changed = false;
      for (const Filled& filled : indexes_) {
        Index& index = *std::ranges::find(collection.indexes, filled.index->table, &Index::table);
        changed |= (filled.multikey_fields & ~index.multikey_fields) != 0;
        index.multikey_fields |= filled.multikey_fields;
      }
      if (changed) writer_.set_collection(std::move(collection));
    });
  }

  // Writes the first of the entries in one step, and says how many.
  std::size_t write_some(std::span<const query::Row> rows) {
    job_.engine.replica().require_disk_room();
    step_.clear();
    for (std::size_t bytes = 0; step_.size() < rows.size() && bytes < kStepBytes;) {
      const Entry entry = Entry::unpack(rows[step_.size()].sort_key);
      const Index& index = index_of(entry.key);
      step_.push_back({entry, entry_record_id(index, entry.key, entry.value), index.unique});
      bytes += entry.key.size() + entry.value.size();
    }
    writer_.run([this] {
      job_.require_present(writer_.open(job_.name));
      lock_records();
      put_entries();
      // Writers look up only unique keys in an index that is not ready.
      if (std::ranges::none_of(step_, &Pending::unique)) writer_.promise_unread();
    });
    for (const RecordId& id : refused_) index_alone(id);
    unapplied_.push_back(last_write_);
    for (; unapplied_.size() > kMaxUnappliedSteps; unapplied_.pop_front()) {
      job_.engine.wait(unapplied_.front());
    }
    return step_.size();
  }

  const Index& index_of(std::string_view key) const {
    const auto table = [](const Filled& filled) { return filled.index->table; };
    return *std::ranges::find(indexes_, table_of(key), table)->index;
  }

  // A change stops being pending only after the watcher has it, so this order misses none.
  void lock_records() {
    note_changes();
    for (const Pending& pending : step_) {
      if (!changed_.contains(pending.id)) writer_.lock(record_key(collection_.table, pending.id));
    }
    job_.engine.sequencer().for_each_pending(
        first_key_, end_key_, [this](auto key) { changed_.insert(trailing_record_id(key)); });
    note_changes();
  }

  void note_changes() {
    for (const RecordId& id : watcher_->take()) changed_.insert(id);
  }

  void put_entries() {
    refused_.clear();
    std::string_view last_key;
    for (const auto& [entry, id, unique] : step_) {
      // A step does not see its own changes, but equal keys are neighbours.
      if (changed_.contains(id) || (unique && (entry.key == last_key || is_taken(entry.key)))) {
        refused_.push_back(id);
        continue;
      }
      writer_.put(entry.key, entry.value);
      last_key = entry.key;
    }
  }

  bool is_taken(std::string_view unique_key) {
    std::string value;
    writer_.lock(unique_key);
    return writer_.read(unique_key, value);
  }

  void index_alone(const RecordId& id) {
    changed_.insert(id);
    if (!indexed_alone_.insert(id).second) return;
    writer_.run([&] {
      job_.require_present(writer_.open(job_.name));
      std::string value;
      const std::optional<DocumentView> document = lock_record(writer_, collection_, id, value);
      if (!document) return;
      backfill_document(writer_, job_.name, job_.indexes, id, *document);
    });
  }

  const Backfill& job_;
  Stamp last_write_;
  Writer writer_;
  CatalogEntry entry_;
  const Collection& collection_;
  std::unique_ptr<ChangedRecords> watcher_;
  std::vector<Filled> indexes_;
  query::NeededFields needed_;

  std::string first_key_;
  std::string end_key_;

  IndexKeys keys_;
  Buffer packed_;
  // The stretch's own bound keeps the sorter small.
  query::Environment environment_{.memory_budget_bytes = std::numeric_limits<std::size_t>::max()};
  query::Sorter sorter_{"An index build", environment_};
  std::size_t sorted_bytes_ = 0;

  std::vector<Pending> step_;
  std::vector<RecordId> refused_;  // By the step.
  std::unordered_set<RecordId> changed_;
  std::unordered_set<RecordId> indexed_alone_;
  std::deque<Stamp> unapplied_;
};

void fill_range(const Backfill& backfill, RecordId next, const RecordId& end) {
  while (next < end) next = Stretch(backfill).fill(next, end);
}

// A series that begins after the snapshot gets its entries from its first insert.
void fill_for_series(const Backfill& backfill, const ReadView& view) {
  constexpr std::size_t kHeadsAtOnce = 1024;
  const Collection& directory = view.entry.collection->series->directory;
  const auto is_filled = [&backfill](const Index& index) {
    return std::ranges::count(backfill.indexes, index.table) != 0;
  };
  if (std::ranges::none_of(directory.indexes, is_filled)) return;
  Stamp last_write;
  Writer writer(backfill.engine, last_write);
  std::vector<RecordId> ids;
  std::string value;
  const auto heads = view.snapshot.scan(table_prefix(directory.table), table_end(directory.table));
  while (heads->valid()) {
    for (ids.clear(); heads->valid() && ids.size() < kHeadsAtOnce; heads->next()) {
      ids.push_back(trailing_record_id(heads->key()));
    }
    writer.run(ids.size(), [&](std::size_t at) {
      backfill.require_present(writer.open(backfill.name));
      const std::optional<DocumentView> head = lock_record(writer, directory, ids[at], value);
      if (head) put_series_entries(writer, backfill.name, ids[at], *head, backfill.indexes);
    });
  }
}

}  // namespace

void fill_indexes(const Backfill& backfill, const RecordId& last) {
  if (const ReadView view = backfill.engine.read(backfill.name);
      backfill.require_present(view.entry).series) {
    return net::run_blocking([&] { fill_for_series(backfill, view); });
  }
  // Keys give no ranges to share out.
  if (last.is_key()) return net::run_blocking([&] { fill_range(backfill, {}, last); });
  const std::uint64_t end = static_cast<std::uint64_t>(last) + 1;
  std::atomic<std::uint64_t> unclaimed = 0;
  const auto fill_claims = [&] {
    for (std::uint64_t first = 0; (first = unclaimed.fetch_add(kRecordsPerClaim)) < end;) {
      fill_range(backfill, RecordId{first}, RecordId{std::min(end, first + kRecordsPerClaim)});
    }
  };
  const std::uint64_t cores = std::clamp(std::thread::hardware_concurrency(), 1U, kMaxThreads);
  net::run_concurrently(std::min(cores, end / kRecordsPerClaim + 1), [&](std::size_t) {
    try {
      net::run_blocking(fill_claims);
    } catch (const Error&) {
      unclaimed = end;  // The other threads stop after the claim in hand.
      throw;
    }
  });
}

}  // namespace ostraca::shard
