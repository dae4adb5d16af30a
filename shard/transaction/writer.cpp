#include "shard/transaction/writer.h"

#include <algorithm>
#include <list>

#include "shard/catalog/time_series.h"
#include "shard/catalog/validation.h"
#include "shard/transaction/lock_table.h"
#include "shard/transaction/rider.h"
#include "shard/transaction/sequencer.h"
#include "shard/transaction/transaction_table.h"

namespace ostraca::shard {
namespace {

// A write set takes no further step once it has this much.
constexpr std::size_t kFullBytes = std::size_t{1} << 20;
constexpr std::size_t kFullSteps = 1024;
// Shorter than new transactions are willing to wait behind it.
constexpr std::chrono::milliseconds kFreezePatience{500};

constexpr char kWholeDocument[] = {static_cast<char>(RecordFormat::kWholeDocument)};

// These unwind a step that has to wait. They are not Errors, so no step catches them.
struct LockBusy {
  LockId lock;
};
struct CatalogAwaited {
  Namespace name;
  ClusterTime changed_at;
};
struct TransactionsAwaited {
  Namespace name;
  bool may_abort = false;
};
// A transaction does not change a definition that others use. A plain write marks its indexes
// multikey first, which does no harm if it aborts.
struct MultikeyNeeded {
  Collection marked;
};

struct OpenName {
  Namespace name;
  CatalogEntry entry;
};

bool has_same_tables(const Collection& left, const Collection& right) {
  return left.table == right.table && left.cap_table == right.cap_table &&
         std::ranges::equal(left.indexes, right.indexes, {}, &Index::table, &Index::table) &&
         std::ranges::equal(left.rollups, right.rollups, {}, &Rollup::table, &Rollup::table);
}

// An open transaction may hold a duplicate that an index is about to rule out.
bool takes_same_writes(const Collection& left, const Collection& right) {
  return has_same_tables(left, right) &&
         std::ranges::equal(left.indexes, right.indexes, {}, &Index::prepare_unique,
                            &Index::prepare_unique);
}

void mark_multikey(Engine& engine, const Collection& marked) {
  Stamp last_write;
  Writer writer(engine, last_write);
  writer.run([&] {
    const CatalogEntry& entry = writer.open(marked.name);
    if (!entry.collection || !has_same_tables(*entry.collection, marked)) {
      fail(ErrorCode::kWriteConflict, "The indexes of {} have changed", marked.name.full());
    }
    Collection collection = *entry.collection;
    for (std::size_t at = 0; at < marked.indexes.size(); ++at) {
      collection.indexes[at].multikey_fields |= marked.indexes[at].multikey_fields;
    }
    writer.set_collection(std::move(collection));
  });
}

std::int64_t size_of(DocumentView document) {
  return static_cast<std::int64_t>(document.byte_size());
}

// How a run of steps ended.
struct Progress {
  std::size_t next_step = 0;
  std::optional<LockBusy> busy;
  std::optional<CatalogAwaited> awaited;
  std::optional<TransactionsAwaited> draining;
  std::optional<MultikeyNeeded> multikey;
  std::exception_ptr failure;
};

}  // namespace

struct Writer::Impl {
  Impl(Engine& engine, Stamp& last_write, Transaction* transaction)
      : engine(engine),
        sequencer(engine.sequencer()),
        last_write(last_write),
        transaction(transaction),
        term(sequencer.require_term()),
        stored(engine.store().newest()) {
    if (transaction != nullptr && transaction->term() != term) {
      fail(ErrorCode::kNotWritablePrimary, "not primary");
    }
  }

  void begin_write_set() {
    if (transaction == nullptr) sequencer.wait_for_room();
    writes.clear();
    rider.reset();
    names.clear();
    replaced_entries.clear();
    uses.clear();
    keys_to_lock.clear();
    is_unread = false;
    // Read before any entry, so that every change that an entry may lack lies above it.
    basis = sequencer.applied_time();
  }

  Progress run_steps(std::size_t first, std::size_t count, FunctionRef<void(std::size_t)> step) {
    Progress progress{.next_step = first};
    const std::size_t end = std::min(count, first + (transaction != nullptr ? 1 : kFullSteps));
    WriteSetBuilder::Savepoint savepoint;
    try {
      for (; progress.next_step < end && byte_size() < kFullBytes; ++progress.next_step) {
        savepoint = writes.savepoint();
        ++holder.step;
        net::cooperate();
        step(progress.next_step);
        if (rider && byte_size() > kMaxWriteSetBytes) rider->shed_step();
        if (byte_size() > kMaxWriteSetBytes) {
          fail(ErrorCode::kBSONObjectTooLarge,
               "One document's changes, with its index keys, exceed {} bytes", kMaxWriteSetBytes);
        }
        if (rider) rider->end_step(true);
      }
      return progress;
    } catch (const LockBusy& busy) {
      progress.busy = busy;
    } catch (const CatalogAwaited& awaited) {
      progress.awaited = awaited;
    } catch (const TransactionsAwaited& draining) {
      progress.draining = draining;
    } catch (const MultikeyNeeded& multikey) {
      progress.multikey = multikey;
    } catch (const Error&) {
      progress.failure = std::current_exception();
    }
    // No further step joins this write set, so the entries need no rolling back.
    writes.roll_back(savepoint);
    if (rider) rider->end_step(false);
    return progress;
  }

  std::size_t byte_size() const { return writes.byte_size() + (rider ? rider->byte_size() : 0); }

  // Returns false if the steps must be redone.
  bool stamp() {
    if (transaction != nullptr) {
      // It has read the snapshot, so a step that changed nothing needs no lock and has no conflict.
      if (!writes.empty()) transaction->add(writes.seal(), keys_to_lock);
      return true;
    }
    std::optional<SealedWriteSet> sealed;
    if (!writes.empty()) sealed.emplace(writes.seal()).is_unread = is_unread;
    const auto [accepted, stamp] = sequencer.stamp(term, basis, uses, std::move(sealed));
    unlock();
    if (accepted) last_write = stamp;
    if (!accepted || std::ranges::any_of(uses, &CatalogUse::changed)) sequencer.wait(stamp);
    return accepted;
  }

  void unlock() {
    engine.locks().unlock(locks, holder.writer);
    locks.clear();
  }

  MultiWriteGate::Closure& closure_of(const Namespace& name) {
    const auto found = std::ranges::find(closures, name.full(), &MultiWriteGate::Closure::name);
    if (found != closures.end()) return *found;
    return closures.emplace_back(engine.transaction_gate(), name, std::defer_lock);
  }

  void require_no_transactions(const Namespace& name, bool may_abort = false) {
    INVARIANT(transaction == nullptr);
    if (!closure_of(name).wait(net::Clock::now())) throw TransactionsAwaited{name, may_abort};
  }

  void drain(const TransactionsAwaited& awaited) {
    MultiWriteGate::Closure& closure = closure_of(awaited.name);
    if (awaited.may_abort && !closure.wait(net::Clock::now() + kFreezePatience)) {
      engine.transactions().abort_writers(awaited.name, "part of a collection is changing owner");
    }
    closure.wait(net::kNever);
  }

  void define_in_transaction(Collection collection) {
    CatalogEntry& entry = open(collection.name);
    if (entry.collection && !transaction->has_created(collection.name)) {
      if (has_same_tables(*entry.collection, collection)) throw MultikeyNeeded{collection};
      fail(ErrorCode::kOperationNotSupportedInTransaction,
           "Cannot create new indexes on existing collection {} in a multi-document transaction.",
           collection.name.full());
    }
    replaced_entries.push_back(entry);
    entry.collection = transaction->define(std::move(collection));
  }

  CatalogUse& use(std::string_view name) {
    const std::size_t hash = CatalogUse::of(name).name_hash;
    const auto found = std::ranges::find(uses, hash, &CatalogUse::name_hash);
    return found != uses.end() ? *found : uses.emplace_back(CatalogUse{hash});
  }

  // Changed by whatever may make a database appear or vanish, so that of two that differ only in
  // letter case, the second sees the first. No name has a space in its database part.
  CatalogUse& use_spelling(const Namespace& name) { return use(' ' + fold_case(name.database())); }

  void require_creatable(const Namespace& name) {
    name.require_creatable();
    if (name.database() == "local") unsupported("The unreplicated database \"local\"");
    use_spelling(name).changed |= !engine.catalog().has_database(name.database());
    if (const auto variant = engine.catalog().find_case_variant(name.database())) {
      fail(ErrorCode::kDatabaseDifferCase,
           "db already exists with different case already have: [{}] trying to create [{}]",
           *variant, name.database());
    }
  }

  void put_collection(Collection collection) {
    writes.put(Catalog::row_key(TableId::kCollections, collection.name.full()),
               collection.encode().bytes());
    CatalogEntry& entry = change(collection.name);
    entry.collection = std::make_shared<Collection>(std::move(collection));
  }

  void erase_collection(const Namespace& name) {
    writes.erase(Catalog::row_key(TableId::kCollections, name.full()));
    use_spelling(name).changed = true;
    change(name).collection.reset();
  }

  CatalogEntry& open(const Namespace& name) {
    const auto found = std::ranges::find(names, name, &OpenName::name);
    if (found != names.end()) return found->entry;
    if (transaction != nullptr) {
      return names.emplace_back(OpenName{name, transaction->open(name)}).entry;
    }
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

  // Whatever creates a collection asks for the materialized views on it, and must miss no change.
  void change_source(const View* view) {
    if (view != nullptr && view->is_materialized()) use(view->source().full()).changed = true;
  }

  void put_record(const Collection& collection, const RecordId& id, DocumentView document) {
    writes.put(record_key(collection.table, id), {kWholeDocument, sizeof kWholeDocument},
               document.bytes());
  }

  RecordId insert_by_id(const Collection& collection, DocumentView document) {
    RecordId id = collection.clustered_id(document["_id"]);
    put_record(collection, id, document);
    add_totals(collection, {.documents = 1, .bytes = size_of(document)});
    return id;
  }

  // The cluster's own records must be written on a full disk too, or nothing could be dropped.
  void require_disk_room(const Collection& collection) const {
    const std::string_view database = collection.name.database();
    if (database != "config" && database != "admin") engine.replica().require_disk_room();
  }

  void add_totals(const Collection& collection, TotalsChange change) {
    if (change.bytes > 0 && change.documents >= 0) require_disk_room(collection);
    change.table = static_cast<std::uint64_t>(collection.table);
    writes.add_totals(change);
  }

  Engine& engine;
  Sequencer& sequencer;
  Stamp& last_write;
  Transaction* transaction;
  replication::Term term;
  Snapshot stored;
  LockTable::Holder holder{.writer = this};
  std::list<MultiWriteGate::Closure> closures;  // Until the step that needs them is stamped.

  // Of the write set being made.
  WriteSetBuilder writes;
  std::unique_ptr<Rider> rider;
  bool is_unread = false;
  std::vector<LockId> locks;
  std::vector<std::string> keys_to_lock;  // In a transaction, once the step is known to write.
  ClusterTime basis;
  std::vector<CatalogUse> uses;
  std::list<OpenName> names;
  std::vector<CatalogEntry> replaced_entries;  // Steps may still refer to their parts.
};

Writer::Writer(Engine& engine, Stamp& last_write, Transaction* transaction)
    : engine_(engine), impl_(std::make_unique<Impl>(engine, last_write, transaction)) {}

Writer::~Writer() { impl_->unlock(); }

void Writer::run(FunctionRef<void()> step) {
  run(1, [step](std::size_t) { step(); });
}

void Writer::run(std::size_t count, FunctionRef<void(std::size_t)> step) {
  for (steps_done_ = 0; steps_done_ < count;) {
    impl_->unlock();
    impl_->begin_write_set();
    const Progress progress = impl_->run_steps(steps_done_, count, step);
    if (impl_->rider) impl_->rider->write(*this);
    if (!impl_->stamp()) continue;
    steps_done_ = progress.next_step;
    if (!progress.draining) impl_->closures.clear();
    if (progress.draining) impl_->drain(*progress.draining);
    if (progress.multikey) mark_multikey(engine_, progress.multikey->marked);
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
  if (impl_->transaction != nullptr) {
    impl_->keys_to_lock.emplace_back(key);
    return;
  }
  const LockId id = LockTable::id_of(key);
  while (true) {
    const LockTable::Attempt attempt = engine_.locks().try_lock(id, impl_->holder);
    if (attempt == LockTable::Attempt::kAlreadyHeld) return;
    if (attempt == LockTable::Attempt::kAcquired) return impl_->locks.push_back(id);
    // Waiting while holding a lock could deadlock, so what is finished gets stamped first.
    if (!impl_->locks.empty()) throw LockBusy{id};
    engine_.locks().wait_until_free(id);
  }
}

bool Writer::try_lock(std::string_view key) {
  if (impl_->transaction != nullptr) return impl_->transaction->try_lock(key);
  const LockId id = LockTable::id_of(key);
  const LockTable::Attempt attempt = engine_.locks().try_lock(id, impl_->holder);
  if (attempt == LockTable::Attempt::kAcquired) impl_->locks.push_back(id);
  return attempt == LockTable::Attempt::kAcquired || attempt == LockTable::Attempt::kAlreadyHeld;
}

void Writer::lock_prefix(std::string_view prefix) {
  // A new primary gives a prepared transaction the locks of the keys that it has changed.
  erase(prefix);
  if (impl_->transaction != nullptr) return impl_->transaction->lock_prefix(prefix);
  lock(prefix);
}

bool Writer::read(std::string_view key, std::string& value) {
  if (impl_->transaction != nullptr) return impl_->transaction->read(key, value);
  // A write set reaches the store before it stops being pending, so this order misses none.
  const Sequencer::Pending pending = impl_->sequencer.find_pending(key, value);
  if (pending == Sequencer::Pending::kNone) return impl_->stored.get(key, value);
  return pending == Sequencer::Pending::kPut;
}

Snapshot Writer::snapshot() {
  if (impl_->transaction != nullptr) return impl_->transaction->snapshot();
  return impl_->sequencer.snapshot_with_pending();
}

void Writer::put(std::string_view key, std::string_view value) { impl_->writes.put(key, value); }

void Writer::erase(std::string_view key) { impl_->writes.erase(key); }

void Writer::promise_unread() { impl_->is_unread = true; }

std::unique_ptr<Rider>& Writer::rider() { return impl_->rider; }

RecordId Writer::insert_record(const Collection& collection, DocumentView document) {
  if (collection.is_clustered()) return impl_->insert_by_id(collection, document);
  const std::uint64_t id = ++collection.totals->last_record;
  impl_->put_record(collection, RecordId{id}, document);
  impl_->add_totals(collection, {.documents = 1, .bytes = size_of(document), .last_record = id});
  return RecordId{id};
}

void Writer::replace_record(const Collection& collection, const RecordId& id,
                            DocumentView old_document, DocumentView new_document) {
  impl_->put_record(collection, id, new_document);
  const std::int64_t growth = size_of(new_document) - size_of(old_document);
  if (growth == 0) return impl_->require_disk_room(collection);
  impl_->add_totals(collection, {.bytes = growth});
}

void Writer::erase_record(const Collection& collection, const RecordId& id,
                          DocumentView old_document) {
  erase(record_key(collection.table, id));
  impl_->add_totals(collection, {.documents = -1, .bytes = -size_of(old_document)});
}

std::uint64_t Writer::new_record_number(const Collection& collection) {
  const std::uint64_t number = ++collection.totals->last_record;
  impl_->add_totals(collection, {.last_record = number});
  return number;
}

void Writer::count(const Collection& collection, std::int64_t documents, std::int64_t bytes) {
  if (documents == 0 && bytes == 0) impl_->require_disk_room(collection);
  impl_->add_totals(collection, {.documents = documents, .bytes = bytes});
}

void Writer::set_collection(Collection collection) {
  events().add_definition(open(collection.name), collection);
  copy_collection(std::move(collection));
}

void Writer::copy_collection(Collection collection) {
  collection.validation = Validation::of(collection.options);
  collection.series = TimeSeries::of(collection);
  if (impl_->transaction != nullptr) return impl_->define_in_transaction(std::move(collection));
  const auto& before = open(collection.name).collection;
  if (before && !takes_same_writes(*before, collection)) {
    impl_->require_no_transactions(collection.name);
  }
  impl_->put_collection(std::move(collection));
}

void Writer::drop_collection(const Namespace& name) {
  impl_->require_no_transactions(name);
  events().add_drop(open(name));
  impl_->erase_collection(name);
}

void Writer::rename_collection(const Namespace& from, const Namespace& to) {
  impl_->require_creatable(to);
  impl_->require_no_transactions(from);
  impl_->require_no_transactions(to);
  Collection moved = *open(from).collection;
  moved.name = to;
  // A copy has those of its original, whose views may be on another shard.
  if (!is_name_of_copy(from)) assign_specs(moved.rollups, rollup_specs(to));
  if (from.database() == to.database()) {
    events().add_rename(open(from), to, open(to));
  } else {
    moved.uuid = Uuid::generate();
    events().add_drop(open(to));
    events().add_definition({.database = open(to).database}, moved);
    events().add_drop(open(from));
  }
  impl_->erase_collection(from);
  impl_->put_collection(std::move(moved));
}

void Writer::set_view(View view) {
  impl_->require_creatable(view.name);
  // One of them may have created a collection of this name.
  impl_->require_no_transactions(view.name);
  if (view.is_materialized()) impl_->require_no_transactions(view.source());
  impl_->change_source(open(view.name).view.get());
  impl_->change_source(&view);
  // A drop of the listing takes the views that are applied with it, and must not miss this one.
  impl_->use(Namespace(view.name.database(), kViewsCollection).full()).changed = true;
  events().add_view(open(view.name), view);
  put(Catalog::row_key(TableId::kViews, view.name.full()), view.encode().bytes());
  CatalogEntry& entry = impl_->change(view.name);
  entry.view = std::make_shared<View>(std::move(view));
}

void Writer::drop_view(const Namespace& name) {
  impl_->change_source(open(name).view.get());
  events().add_drop(open(name));
  erase(Catalog::row_key(TableId::kViews, name.full()));
  impl_->change(name).view.reset();
}

void Writer::set_placement(const Namespace& name, Placement placement) {
  if (placement.frozen && !open(name).frozen()) impl_->require_no_transactions(name, true);
  events().add_placement(open(name), placement);
  copy_placement(name, std::move(placement));
}

void Writer::copy_placement(const Namespace& name, Placement placement) {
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

Collection Writer::new_collection(const Namespace& name, DocumentView options, Uuid uuid) {
  open(name).refuse_view();
  impl_->require_creatable(name);
  Collection collection{
      .name = name, .uuid = uuid, .options = Document(options), .table = new_table()};
  collection.indexes.emplace_back(id_index_spec(options),
                                  options.has("clusteredIndex") ? collection.table : new_table());
  if (options.has("capped")) collection.cap_table = new_table();
  collection.segment_table = new_table();
  set_new_rollups(collection, rollup_specs(name));
  return collection;
}

void Writer::set_new_rollups(Collection& collection, std::span<const Document> specs) {
  assign_specs(collection.rollups, specs);
  for (Rollup& rollup : collection.rollups) {
    rollup.table = new_table();
    rollup.ready = true;
  }
}

std::vector<Document> Writer::rollup_specs(const Namespace& source) {
  open(source);
  std::vector<Document> specs;
  for (const auto& view : engine_.catalog().list_materialized(source)) {
    specs.push_back(view->rollup_spec());
  }
  return specs;
}

replication::Term Writer::term() const { return impl_->term; }

bool Writer::in_transaction() const { return impl_->transaction != nullptr; }

EventWriter& Writer::events() { return impl_->writes.events(); }

TableId Writer::new_table() { return engine_.catalog().allocate_table(); }

void Writer::record_outcomes(std::string_view encoded) { impl_->writes.add_outcomes(encoded); }

}  // namespace ostraca::shard
