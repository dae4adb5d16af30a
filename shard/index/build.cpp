#include "shard/index/build.h"

#include <algorithm>
#include <exception>
#include <map>
#include <set>

#include "server/log.h"
#include "server/net/sync.h"
#include "shard/index/backfill.h"
#include "shard/index/series_rules.h"
#include "shard/index/spec.h"
#include "shard/storage/table_ranges.h"
#include "shard/transaction/sequencer.h"

namespace ostraca::shard {
namespace {

// Each occupies worker threads, and may wait there for a writer that needs another.
constexpr int kMaxRunningBackfills = 2;
constexpr std::chrono::seconds kResumeRetryDelay{1};
constexpr std::chrono::milliseconds kStepDownPoll{100};

// Lets one task at a time fill an index, so that a second request for it waits instead of doing the
// work again, yet takes over if the first ends without finishing.
class Claim {
 public:
  Claim(const Engine& engine, std::span<const TableId> indexes) {
    for (const TableId index : indexes) keys_.emplace_back(&engine, index);
    std::unique_lock lock(shared().mutex);
    shared().released.wait_for(lock, [this] {
      return shared().running < kMaxRunningBackfills &&
             std::ranges::none_of(
                 keys_, [](const Key& key) { return shared().held.contains(key); });
    });
    shared().held.insert(keys_.begin(), keys_.end());
    ++shared().running;
  }
  ~Claim() {
    const std::lock_guard lock(shared().mutex);
    for (const Key& key : keys_) shared().held.erase(key);
    --shared().running;
    shared().released.notify_all();
  }
  Claim(const Claim&) = delete;
  Claim& operator=(const Claim&) = delete;

 private:
  using Key = std::pair<const Engine*, TableId>;
  struct Shared {
    std::mutex mutex;
    net::Condition released;
    std::set<Key> held;
    int running = 0;
  };

  static Shared& shared() {
    static Shared claims;
    return claims;
  }

  std::vector<Key> keys_;
};

// The builds whose requests were cut off, as by a router's death, while this member stayed primary.
class Abandoned {
 public:
  // `added` is the write that put the indexes in the catalog.
  void add(const Engine& engine, Stamp added) {
    const std::lock_guard lock(mutex_);
    stamps_.emplace(&engine, added);
    changed_.notify_all();
  }

  Stamp take(const Engine& engine) {
    std::unique_lock lock(mutex_);
    changed_.wait_for(lock, [&] { return stamps_.contains(&engine); });
    return stamps_.extract(&engine).mapped();
  }

 private:
  std::mutex mutex_;
  net::Condition changed_;
  std::multimap<const Engine*, Stamp> stamps_;
};

Abandoned& abandoned() {
  static Abandoned builds;
  return builds;
}

// An interrupted task cannot wait, so its clean-up needs a task of its own.
void run_uninterrupted(FunctionRef<void()> work) {
  std::mutex mutex;
  net::Condition changed;
  bool ended = false;
  std::exception_ptr failure;
  net::TaskGroup group;
  group.spawn_thread("index-cleanup", [&] {
    try {
      work();
    } catch (const Error&) {
      failure = std::current_exception();
    }
    const std::lock_guard lock(mutex);
    ended = true;
    changed.notify_all();
  });
  std::unique_lock lock(mutex);
  while (!ended) changed.wait_uninterruptibly(lock);
  lock.unlock();
  if (failure) std::rethrow_exception(failure);
}

// A step-down refuses writes, and may then fail. No new primary would take the work over, so it is
// repeated for as long as the term lasts.
void outlast_step_down(Engine& engine, FunctionRef<void()> work) {
  const replication::Term term = engine.sequencer().require_term();
  while (true) {
    try {
      return work();
    } catch (const Error& error) {
      if (error.code() != ErrorCode::kNotWritablePrimary) throw;
      if (engine.sequencer().term() != term) throw;
    }
    net::sleep_for(kStepDownPoll);
  }
}

// No record has a higher id. Those of a clustered collection come in any order.
RecordId last_record(const Collection& collection) {
  if (collection.is_clustered()) return RecordId::of_key({&kAfterAnyField, 1});
  return RecordId{collection.totals->last_record.load()};
}

// Takes indexes that are in the catalog from not ready to ready.
class Build {
 public:
  Build(Engine& engine, Stamp& last_write, const Namespace& name, std::vector<TableId> indexes)
      : engine_(engine), last_write_(last_write), name_(name), indexes_(std::move(indexes)) {}

  void finish() {
    // The indexes are in the applied catalog, so every write that ignored them has been applied
    // too.
    const RecordId last = last_record(require_present(engine_.read(name_).entry));
    std::optional<Claim> claim;
    if (last != RecordId{}) {
      claim.emplace(engine_, indexes_);
      backfill(last);
    }
    Writer writer(engine_, last_write_);
    writer.run([&] {
      Collection collection = require_present(writer.open(name_));
      if (!has_unready(collection)) return;
      for (Index& index : collection.indexes) index.ready = index.ready || is_mine(index);
      writer.set_collection(std::move(collection));
    });
  }

  void remove() {
    Writer writer(engine_, last_write_);
    writer.run([&] {
      const CatalogEntry& entry = writer.open(name_);
      if (!entry.collection || !has_unready(*entry.collection)) return;
      Collection collection = *entry.collection;
      std::erase_if(collection.indexes, [this](const Index& index) { return is_unready(index); });
      writer.set_collection(std::move(collection));
    });
  }

 private:
  bool is_mine(const Index& index) const { return std::ranges::count(indexes_, index.table) != 0; }
  bool is_unready(const Index& index) const { return !index.ready && is_mine(index); }
  bool has_unready(const Collection& collection) const {
    return std::ranges::any_of(collection.indexes,
                               [this](const Index& index) { return is_unready(index); });
  }

  const Collection& require_present(const CatalogEntry& entry) const {
    const auto mine = [this](const Index& index) { return is_mine(index); };
    if (!entry.collection ||
        std::ranges::count_if(entry.collection->indexes, mine) != std::ssize(indexes_)) {
      fail(ErrorCode::kIndexBuildAborted, "an index on {} was removed while it was being built",
           name_.full());
    }
    return *entry.collection;
  }

  void backfill(const RecordId& last) const {
    const auto present = [this](const CatalogEntry& entry) -> const Collection& {
      return require_present(entry);
    };
    if (!has_unready(present(engine_.read(name_).entry))) return;
    fill_indexes({engine_, name_, indexes_, present}, last);
  }

  Engine& engine_;
  Stamp& last_write_;
  const Namespace& name_;
  std::vector<TableId> indexes_;
};

struct Addition {
  IndexesCreated counts;
  std::vector<TableId> added;    // Not ready, and this request's to remove if it fails.
  std::vector<TableId> awaited;  // Those, and the ones that another request is building.
};

Addition add_indexes(Writer& writer, const Namespace& name, const std::vector<Document>& specs,
                     bool in_transaction) {
  const CatalogEntry& entry = writer.open(name);
  const bool is_new = entry.collection == nullptr;
  Collection collection = is_new ? writer.new_collection(name) : *entry.collection;
  const std::size_t existing = collection.indexes.size();
  Addition addition{.counts = {.before = count_indexes(collection), .created_collection = is_new}};
  for (const Document& asked : specs) {
    const Document spec = with_collation(asked, collection.id_index().collator);
    if (const Index* same = find_same_index(collection, spec)) {
      if (same >= collection.indexes.data() + existing) {
        fail(ErrorCode::kIndexAlreadyExists, "the index {} is asked for twice", same->name);
      }
      if (!same->ready && std::ranges::count(addition.awaited, same->table) == 0) {
        addition.awaited.push_back(same->table);
      }
      continue;
    }
    if (collection.indexes.size() == kMaxIndexes) {
      fail(ErrorCode::kCannotCreateIndex, "{} cannot have more than {} indexes", name.full(),
           kMaxIndexes);
    }
    Index& index = collection.indexes.emplace_back(spec, writer.new_table());
    check_series_index(collection, index);
    if (entry.sharded()) require_enforceable(index, entry.placement->key->pattern());
    // A collection that merely looks empty may have an insert stamped just before this step.
    index.ready = is_new || (in_transaction && is_empty(writer.snapshot(), collection.table));
    if (index.ready) continue;
    if (in_transaction) {
      fail(ErrorCode::kOperationNotSupportedInTransaction,
           "Cannot create new indexes on non-empty collection {} in a multi-document transaction.",
           name.full());
    }
    addition.added.push_back(index.table);
    addition.awaited.push_back(index.table);
  }
  addition.counts.after = count_indexes(collection);
  if (is_new || addition.counts.after != addition.counts.before)
    writer.set_collection(std::move(collection));
  return addition;
}

void resume(Engine& engine, const Namespace& name, const Index& index) {
  Stamp last_write;
  Build build(engine, last_write, name, {index.table});
  try {
    build.finish();
    log::info("finished the build of index {} on {}", index.name, name.full());
  } catch (const Error& error) {
    if (is_retryable(error.code())) throw;
    log::warning("cannot build index {} on {}: {}", index.name, name.full(), error.what());
    build.remove();
  }
}

}  // namespace

IndexesCreated build_indexes(Engine& engine, Stamp& last_write, const Namespace& name,
                             const std::vector<Document>& specs, Precondition precondition,
                             Transaction* transaction) {
  Addition addition;
  try {
    Writer writer(engine, last_write, transaction);
    writer.run([&] {
      precondition(writer);
      addition = add_indexes(writer, name, specs, transaction != nullptr);
    });
    if (!addition.awaited.empty() && transaction == nullptr) {
      engine.wait(last_write);
      Build build(engine, last_write, name, addition.awaited);
      outlast_step_down(engine, [&build] { build.finish(); });
    }
  } catch (const Error& error) {
    if (is_retryable(error.code())) {
      if (!addition.awaited.empty()) abandoned().add(engine, last_write);
    } else if (!addition.added.empty()) {
      Build build(engine, last_write, name, addition.added);
      run_uninterrupted([&] { outlast_step_down(engine, [&build] { build.remove(); }); });
    }
    throw;
  }
  return addition.counts;
}

void resume_index_builds(Engine& engine) {
  for (const CatalogEntry& entry : engine.catalog().list()) {
    for (const Index& index : entry.collection->indexes) {
      if (!index.ready) resume(engine, entry.collection->name, index);
    }
  }
}

void adopt_index_builds(Engine& engine) {
  while (true) {
    try {
      resume_index_builds(engine);
      engine.wait(abandoned().take(engine));
    } catch (const Error& error) {
      // Writes are also refused for a while by a step-down that then fails. After a real one, the
      // duty is interrupted, and the sleep throws.
      if (!is_retryable(error.code())) throw;
      net::sleep_for(kResumeRetryDelay);
    }
  }
}

}  // namespace ostraca::shard
