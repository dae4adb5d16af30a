#include "shard/transaction/writer.h"

#include <algorithm>

#include "shard/transaction/transaction.h"
#include "shard/transaction/writer_state.h"

namespace ostraca::shard {
namespace {

// A write set takes no further step once it has this much.
constexpr std::size_t kFullBytes = std::size_t{1} << 20;
constexpr std::size_t kFullSteps = 1024;

constexpr char kWholeDocument[] = {static_cast<char>(RecordFormat::kWholeDocument)};

std::int64_t size_of(DocumentView document) {
  return static_cast<std::int64_t>(document.byte_size());
}

}  // namespace

Writer::Impl::Impl(Engine& engine, Stamp& last_write, Transaction* transaction)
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

void Writer::Impl::begin_write_set() {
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

Writer::Impl::Progress Writer::Impl::run_steps(std::size_t first, std::size_t count,
                                               FunctionRef<void(std::size_t)> step) {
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

std::size_t Writer::Impl::byte_size() const {
  return writes.byte_size() + (rider ? rider->byte_size() : 0);
}

bool Writer::Impl::stamp() {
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

void Writer::Impl::unlock() {
  engine.locks().unlock(locks, holder.writer);
  locks.clear();
}

CatalogUse& Writer::Impl::use(std::string_view name) {
  const std::size_t hash = CatalogUse::of(name).name_hash;
  const auto found = std::ranges::find(uses, hash, &CatalogUse::name_hash);
  return found != uses.end() ? *found : uses.emplace_back(CatalogUse{hash});
}

CatalogEntry& Writer::Impl::open(const Namespace& name) {
  const auto found = std::ranges::find(names, name, &OpenName::name);
  if (found != names.end()) return found->entry;
  if (transaction != nullptr) {
    return names.emplace_back(OpenName{name, transaction->open(name)}).entry;
  }
  use(name.full());
  use(name.database());
  return names.emplace_back(OpenName{name, engine.catalog().find(name)}).entry;
}

void Writer::Impl::put_record(const Collection& collection, const RecordId& id,
                              DocumentView document) {
  writes.put(record_key(collection.table, id), {kWholeDocument, sizeof kWholeDocument},
             document.bytes());
}

RecordId Writer::Impl::insert_by_id(const Collection& collection, DocumentView document) {
  RecordId id = collection.clustered_id(document["_id"]);
  put_record(collection, id, document);
  add_totals(collection, {.documents = 1, .bytes = size_of(document)});
  return id;
}

void Writer::Impl::require_disk_room(const Collection& collection) const {
  const std::string_view database = collection.name.database();
  if (database != "config" && database != "admin") engine.replica().require_disk_room();
}

void Writer::Impl::add_totals(const Collection& collection, TotalsChange change) {
  if (change.bytes > 0 && change.documents >= 0) require_disk_room(collection);
  change.table = static_cast<std::uint64_t>(collection.table);
  writes.add_totals(change);
}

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
    const Impl::Progress progress = impl_->run_steps(steps_done_, count, step);
    if (impl_->rider) impl_->rider->write(*this);
    if (!impl_->stamp()) continue;
    steps_done_ = progress.next_step;
    if (!progress.draining) impl_->closures.clear();
    if (progress.draining) impl_->drain(*progress.draining);
    if (progress.multikey) impl_->mark_multikey(progress.multikey->marked);
    if (progress.failure) std::rethrow_exception(progress.failure);
    if (progress.busy) engine_.locks().wait_until_free(progress.busy->lock);
    if (progress.awaited) {
      engine_.wait_for_catalog_change(progress.awaited->name, progress.awaited->changed_at);
    }
  }
}

const CatalogEntry& Writer::open(const Namespace& name) { return impl_->open(name); }

void Writer::retry_after_catalog_change(const Namespace& name) {
  throw Impl::CatalogAwaited{name, open(name).changed_at};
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
    if (!impl_->locks.empty()) throw Impl::LockBusy{id};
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

replication::Term Writer::term() const { return impl_->term; }

bool Writer::in_transaction() const { return impl_->transaction != nullptr; }

EventWriter& Writer::events() { return impl_->writes.events(); }

void Writer::record_outcomes(std::string_view encoded) { impl_->writes.add_outcomes(encoded); }

}  // namespace ostraca::shard
