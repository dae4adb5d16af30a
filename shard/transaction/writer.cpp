#include "shard/transaction/writer.h"

#include <algorithm>
#include <list>

#include "shard/transaction/lock_table.h"
#include "shard/transaction/sequencer.h"

namespace ostraca::shard {
namespace {

// A write set takes no further step once it has this much.
constexpr std::size_t kFullBytes = std::size_t{1} << 20;
constexpr std::size_t kFullSteps = 1024;

constexpr char kWholeDocument[] = {static_cast<char>(RecordFormat::kWholeDocument)};

// These unwind a step that has to wait. They are not Errors, so no step catches them.
struct LockBusy {
  LockId lock;
};
struct CatalogAwaited {
  Namespace name;
  ClusterTime changed_at;
};

struct OpenName {
  Namespace name;
  CatalogEntry entry;
};

std::size_t hash_of(std::string_view name) { return std::hash<std::string_view>()(name); }

std::int64_t size_of(DocumentView document) {
  return static_cast<std::int64_t>(document.byte_size());
}

// How a run of steps ended.
struct Progress {
  std::size_t next_step = 0;
  std::optional<LockBusy> busy;
  std::optional<CatalogAwaited> awaited;
  std::exception_ptr failure;
};

}  // namespace

struct Writer::Impl {
  Impl(Engine& engine, Stamp& last_write)
      : engine(engine),
        sequencer(engine.sequencer()),
        last_write(last_write),
        term(sequencer.require_term()),
        stored(engine.store().newest()) {}

  void begin_write_set() {
    sequencer.wait_for_room();
    writes.clear();
    names.clear();
    replaced_entries.clear();
    uses.clear();
    // Read before any entry, so that every change that an entry may lack lies above it.
    basis = sequencer.applied_time();
  }

  Progress run_steps(std::size_t first, std::size_t count, FunctionRef<void(std::size_t)> step) {
    Progress progress{.next_step = first};
    const std::size_t end = std::min(count, first + kFullSteps);
    WriteSetBuilder::Savepoint savepoint;
    try {
      for (; progress.next_step < end && writes.byte_size() < kFullBytes; ++progress.next_step) {
        savepoint = writes.savepoint();
        ++holder.step;
        net::cooperate();
        step(progress.next_step);
        if (writes.byte_size() > kMaxWriteSetBytes) {
          fail(ErrorCode::kBSONObjectTooLarge,
               "One document's changes, with its index keys, exceed {} bytes", kMaxWriteSetBytes);
        }
      }
      return progress;
    } catch (const LockBusy& busy) {
      progress.busy = busy;
    } catch (const CatalogAwaited& awaited) {
      progress.awaited = awaited;
    } catch (const Error&) {
      progress.failure = std::current_exception();
    }
    // No further step joins this write set, so the entries need no rolling back.
    writes.roll_back(savepoint);
    return progress;
  }

  // Returns false if the steps must be redone.
  bool stamp() {
    const auto [accepted, stamp] =
        sequencer.stamp(term, basis, uses, writes.empty() ? nullptr : &writes);
    unlock();
    if (accepted) last_write = stamp;
    if (!accepted || std::ranges::any_of(uses, &CatalogUse::changed)) sequencer.wait(stamp);
    return accepted;
  }

  void unlock() {
    engine.locks().unlock(locks);
    locks.clear();
  }

  CatalogUse& use(std::string_view name) {
    const std::size_t hash = hash_of(name);
    const auto found = std::ranges::find(uses, hash, &CatalogUse::name_hash);
    return found != uses.end() ? *found : uses.emplace_back(CatalogUse{hash});
  }

  CatalogEntry& open(const Namespace& name) {
    const auto found = std::ranges::find(names, name, &OpenName::name);
    if (found != names.end()) return found->entry;
    use(name.full());
    use(name.database());
    return names.emplace_back(OpenName{name, engine.catalog().find(name)}).entry;
  }

  CatalogEntry& change(const Namespace& name) {
    CatalogEntry& entry = open(name);
    use(name.full()).changed = true;
    replaced_entries.push_back(entry);
    return entry;
  }

  void put_record(const Collection& collection, RecordId id, DocumentView document) {
    writes.put(record_key(collection.table, id), {kWholeDocument, sizeof kWholeDocument},
               document.bytes());
  }

  void add_totals(const Collection& collection, TotalsChange change) {
    change.table = static_cast<std::uint64_t>(collection.table);
    writes.add_totals(change);
  }

  Engine& engine;
  Sequencer& sequencer;
  Stamp& last_write;
  replication::Term term;
  Snapshot stored;
  LockTable::Holder holder{.writer = this};

  // Of the write set being made.
  WriteSetBuilder writes;
  std::vector<LockId> locks;
  ClusterTime basis;
  std::vector<CatalogUse> uses;
  std::list<OpenName> names;
  std::vector<CatalogEntry> replaced_entries;  // Steps may still refer to their parts.
};

Writer::Writer(Engine& engine, Stamp& last_write)
    : engine_(engine), impl_(std::make_unique<Impl>(engine, last_write)) {}

Writer::~Writer() { impl_->unlock(); }

void Writer::run(FunctionRef<void()> step) {
  run(1, [step](std::size_t) { step(); });
}

void Writer::run(std::size_t count, FunctionRef<void(std::size_t)> step) {
  for (steps_done_ = 0; steps_done_ < count;) {
    impl_->unlock();
    impl_->begin_write_set();
    const Progress progress = impl_->run_steps(steps_done_, count, step);
    if (!impl_->stamp()) continue;
    steps_done_ = progress.next_step;
    if (progress.failure) std::rethrow_exception(progress.failure);
    if (progress.busy) engine_.locks().wait_until_free(progress.busy->lock);
    if (progress.awaited) {
      engine_.wait_for_catalog_change(progress.awaited->name, progress.awaited->changed_at);
    }
  }
}

const CatalogEntry& Writer::open(const Namespace& name) { return impl_->open(name); }

void Writer::retry_after_catalog_change(const Namespace& name) {
  throw CatalogAwaited{name, open(name).changed_at};
}

void Writer::lock(std::string_view key) {
  const LockId id = LockTable::id_of(key);
  LockTable::Attempt attempt{};
  while ((attempt = engine_.locks().try_lock(id, impl_->holder)) == LockTable::Attempt::kBusy) {
    // Waiting while holding a lock could deadlock, so what is finished gets stamped first.
    if (!impl_->locks.empty()) throw LockBusy{id};
    engine_.locks().wait_until_free(id);
  }
  if (attempt == LockTable::Attempt::kAcquired) impl_->locks.push_back(id);
}

bool Writer::read(std::string_view key, std::string& value) {
  // A write set reaches the store before it stops being pending, so this order misses none.
  const Sequencer::Pending pending = impl_->sequencer.find_pending(key, value);
  if (pending == Sequencer::Pending::kNone) return impl_->stored.get(key, value);
  return pending == Sequencer::Pending::kPut;
}

Snapshot Writer::snapshot() { return impl_->sequencer.snapshot_with_pending(); }

void Writer::put(std::string_view key, std::string_view value) { impl_->writes.put(key, value); }

void Writer::erase(std::string_view key) { impl_->writes.erase(key); }

RecordId Writer::insert_record(const Collection& collection, DocumentView document) {
  const std::uint64_t id = ++collection.totals->last_record;
  impl_->put_record(collection, RecordId{id}, document);
  impl_->add_totals(collection, {.documents = 1, .bytes = size_of(document), .last_record = id});
  return RecordId{id};
}

void Writer::replace_record(const Collection& collection, RecordId id, DocumentView old_document,
                            DocumentView new_document) {
  impl_->put_record(collection, id, new_document);
  const std::int64_t growth = size_of(new_document) - size_of(old_document);
  if (growth != 0) impl_->add_totals(collection, {.bytes = growth});
}

void Writer::erase_record(const Collection& collection, RecordId id, DocumentView old_document) {
  erase(record_key(collection.table, id));
  impl_->add_totals(collection, {.documents = -1, .bytes = -size_of(old_document)});
}

void Writer::set_collection(Collection collection) {
  events().add_definition(open(collection.name), collection);
  copy_collection(std::move(collection));
}

void Writer::copy_collection(Collection collection) {
  put(Catalog::row_key(TableId::kCollections, collection.name.full()), collection.encode().bytes());
  CatalogEntry& entry = impl_->change(collection.name);
  entry.collection = std::make_shared<Collection>(std::move(collection));
}

void Writer::drop_collection(const Namespace& name) {
  events().add_drop(open(name));
  erase(Catalog::row_key(TableId::kCollections, name.full()));
  impl_->change(name).collection.reset();
}

void Writer::set_placement(const Namespace& name, Placement placement) {
  events().add_placement(open(name), placement);
  put(Catalog::row_key(TableId::kPlacements, name.full()), placement.encode().bytes());
  impl_->change(name).placement = std::make_shared<Placement>(std::move(placement));
}

DatabasePlacement Writer::open_database(std::string_view database) {
  impl_->use(database);
  return engine_.catalog().find_database(database);
}

void Writer::set_database(std::string_view database, DatabasePlacement placement) {
  put(Catalog::row_key(TableId::kDatabases, database), placement.encode().bytes());
  impl_->use(database).changed = true;
}

Collection Writer::new_collection(const Namespace& name, Uuid uuid) {
  name.require_creatable();
  if (name.database() == "local") unsupported("The unreplicated database \"local\"");
  if (const auto variant = engine_.catalog().find_case_variant(name.database())) {
    fail(ErrorCode::kDatabaseDifferCase,
         "db already exists with different case already have: [{}] trying to create [{}]", *variant,
         name.database());
  }
  Collection collection{.name = name, .uuid = uuid, .table = new_table()};
  collection.indexes.emplace_back(
      Document{{"v", 2}, {"key", Document{{"_id", 1}}}, {"name", "_id_"}}, new_table());
  return collection;
}

replication::Term Writer::term() const { return impl_->term; }

EventWriter& Writer::events() { return impl_->writes.events(); }

TableId Writer::new_table() { return engine_.catalog().allocate_table(); }

void Writer::record_outcomes(std::string_view encoded) { impl_->writes.add_outcomes(encoded); }

}  // namespace ostraca::shard
