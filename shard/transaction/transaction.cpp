#include "shard/transaction/transaction.h"

#include <algorithm>

#include "shard/catalog/time_series.h"
#include "shard/storage/table_ranges.h"
#include "shard/transaction/ledger.h"
#include "shard/transaction/outcomes.h"
#include "shard/transaction/sequencer.h"

namespace ostraca::shard {
namespace {

using namespace std::chrono_literals;

// For a lock whose holder is about to let go: a plain writer, or a transaction that is committing.
constexpr auto kLockPatience = 100ms;
// For a change of the collection that is waiting for other transactions. One of those may be
// waiting for this one on another shard.
constexpr auto kGatePatience = 1s;
constexpr std::size_t kPieceBytes = std::size_t{1} << 20;
// What a key takes in the store's write buffer besides its bytes.
constexpr std::size_t kKeyOverheadBytes = 32;

[[noreturn]] void fail_conflict() {
  fail(ErrorCode::kWriteConflict,
       "Write conflict with another operation. Please retry the multi-document transaction.");
}

Overlay merge(const Overlay& older, const Overlay& newer) {
  Overlay merged;
  merged.reserve(older.size() + newer.size());
  // Of two equal keys it takes the first range's.
  std::ranges::set_union(newer, older, std::back_inserter(merged), {}, &Change::key, &Change::key);
  return merged;
}

// Returns once the applied entry has every change that has been stamped.
CatalogEntry settled_entry(Engine& engine, replication::Term term, const Namespace& name) {
  Sequencer& sequencer = engine.sequencer();
  const CatalogUse uses[] = {CatalogUse::of(name.full())};
  while (true) {
    const auto [accepted, stamp] = sequencer.stamp(term, sequencer.applied_time(), uses, {});
    if (accepted) return engine.catalog().find(name);
    sequencer.wait(stamp);
  }
}

std::string_view find_steps(const SealedWriteSet& write_set) {
  ByteReader whole(write_set.bytes.view());
  for (ByteReader items(LoggedWriteSet::read(whole).items);;) {
    const Item item = Item::read(items);
    if (item.kind == ItemKind::kSteps) return item.value.substr(sizeof(StepsHeader));
  }
}

}  // namespace

ReadView QueryState::view(const Engine& engine, const Namespace& name) const {
  ReadView view{snapshot, engine.entry_at(snapshot, name)};
  for (const auto& definition : definitions) {
    if (definition->name == name) view.entry.collection = definition;
  }
  return view;
}

void require_same_placement(const CatalogEntry& then, const CatalogEntry& now,
                            const Namespace& name) {
  if (then.routing_version() == now.routing_version()) return;
  // A transaction's first write may be what has created the database. But what is here now may have
  // come with the database from another shard, and must not be taken to have been empty.
  const bool is_unused = !then.collection && !now.collection && !now.view && !now.tracked();
  if (!then.routing_version() && is_unused) return;
  fail(ErrorCode::kSnapshotUnavailable, "the placement of {} has changed since the time to read at",
       name.full());
}

// Changes, and the steps that hold their bytes.
struct Transaction::Run {
  static std::shared_ptr<const Overlay> make(Overlay changes, std::shared_ptr<const void> steps) {
    const auto run = std::make_shared<const Run>(Run{std::move(changes), std::move(steps)});
    return {run, &run->changes};
  }

  Overlay changes;
  std::shared_ptr<const void> steps;
};

Transaction::Transaction(Engine& engine, const TransactionId& id, replication::Term term,
                         Snapshot snapshot)
    : engine_(engine),
      id_(id),
      term_(term),
      snapshot_(std::move(snapshot)),
      holdings_(std::make_unique<Holdings>(engine.locks())),
      steps_(std::make_shared<std::deque<Buffer>>()) {}

Transaction::~Transaction() {
  for (const auto& action : end_actions_) action();
}

bool Transaction::wrote() const {
  return !steps_->empty() || std::ranges::any_of(names_, &OpenName::created);
}

Snapshot Transaction::snapshot() const {
  Snapshot snapshot = snapshot_;
  for (const auto& run : runs_) snapshot.add_overlay(run);
  return snapshot;
}

QueryState Transaction::query_state() const {
  QueryState state{snapshot(), true};
  for (const OpenName& open : names_) {
    if (open.entry.collection) state.definitions.push_back(open.entry.collection);
  }
  return state;
}

const CatalogEntry& Transaction::open(const Namespace& name) {
  auto found = std::ranges::find(names_, name, &OpenName::name);
  if (found == names_.end()) enter(name);
  const CatalogEntry now = engine_.catalog().find(name);
  // Until then a new collection's totals may lack the record ids that were made with it.
  engine_.sequencer().wait_for_applied_time(now.changed_at);
  if (found == names_.end()) {
    found = names_.insert(names_.end(), {name, adapt(name, now), now.changed_at});
  } else if (found->changed_at != now.changed_at && !found->created) {
    *found = {name, adapt(name, now), now.changed_at};
  }
  return found->entry;
}

void Transaction::enter(const Namespace& name) {
  while (true) {
    {
      const net::TimeLimit limit(net::Clock::now() + kGatePatience, ErrorCode::kLockTimeout);
      holdings_->passes.emplace_back(engine_.transaction_gate(), name, this);
    }
    const CatalogEntry entry = settled_entry(engine_, term_, name);
    if (!entry.frozen()) return;
    // The change that ends the freeze may have to wait for every pass.
    holdings_->passes.pop_back();
    engine_.wait_for_catalog_change(name, entry.changed_at);
  }
}

// Writes must keep the indexes that there are now, but reads may use only those that were ready in
// the snapshot.
CatalogEntry Transaction::adapt(const Namespace& name, const CatalogEntry& now) const {
  if (now.changed_at <= snapshot_.time()) return now;
  const CatalogEntry then = Catalog::read(snapshot_, name);
  require_same_placement(then, now, name);
  CatalogEntry entry = now;
  if (then.sharded()) entry.placement = then.placement;
  if (then.view && !now.view) fail_conflict();  // Its reads would still go through the view.
  if (!then.collection) {
    // The documents of one that was renamed would be in the snapshot under both names.
    if (now.collection && !is_empty(snapshot_, now.collection->table)) fail_conflict();
    return entry;
  }
  if (!now.collection || now.collection->table != then.collection->table) {
    fail(ErrorCode::kSnapshotUnavailable, "{} has been dropped since the transaction began",
         name.full());
  }
  auto collection = std::make_shared<Collection>(*now.collection);
  for (Index& index : collection->indexes) {
    const Index* before = then.collection->find_index(index.name);
    index.ready = before != nullptr && before->table == index.table && before->ready;
    // It finds duplicates among the entries, which the snapshot lacks.
    if (index.prepare_unique && !index.ready && now.collection->find_index(index.name)->ready) {
      fail_conflict();
    }
  }
  for (Rollup& rollup : collection->rollups) {
    const auto before = std::ranges::find(then.collection->rollups, rollup.table, &Rollup::table);
    rollup.ready = before != then.collection->rollups.end() && before->ready;
  }
  collection->series = TimeSeries::of(*collection);
  entry.collection = std::move(collection);
  return entry;
}

bool Transaction::has_created(const Namespace& name) const {
  const auto found = std::ranges::find(names_, name, &OpenName::name);
  return found != names_.end() && found->created;
}

std::shared_ptr<const Collection> Transaction::define(Collection collection) {
  OpenName& open = *std::ranges::find(names_, collection.name, &OpenName::name);
  open.entry.collection = std::make_shared<Collection>(std::move(collection));
  open.created = true;
  return open.entry.collection;
}

void Transaction::lock(std::string_view key) {
  LockTable& locks = engine_.locks();
  const LockId id = LockTable::id_of(key);
  std::optional<net::Deadline> deadline;
  while (true) {
    const LockTable::Attempt attempt = locks.try_lock(id, holdings_->holder());
    if (attempt == LockTable::Attempt::kAlreadyHeld) return;
    if (attempt == LockTable::Attempt::kAcquired) break;
    if (attempt == LockTable::Attempt::kTakenByTransaction) fail_conflict();
    if (!deadline) deadline = net::Clock::now() + kLockPatience;
    if (!locks.wait_until_free(id, *deadline)) fail_conflict();
  }
  holdings_->locks.push_back(id);
  if (has_changed(key)) fail_conflict();
}

bool Transaction::try_lock(std::string_view key) {
  LockTable& locks = engine_.locks();
  const LockId id = LockTable::id_of(key);
  const LockTable::Attempt attempt = locks.try_lock(id, holdings_->holder());
  if (attempt != LockTable::Attempt::kAcquired) return attempt == LockTable::Attempt::kAlreadyHeld;
  holdings_->locks.push_back(id);
  if (!has_changed(key)) return true;
  holdings_->locks.pop_back();
  locks.unlock({&id, 1}, holdings_->holder().writer);
  return false;
}

// What is pending lies above the snapshot. It reaches the store before it stops being pending.
bool Transaction::has_changed(std::string_view locked_key) const {
  std::string value;
  return engine_.sequencer().find_pending(locked_key, value) != Sequencer::Pending::kNone ||
         snapshot_.has_changed(locked_key);
}

void Transaction::lock_prefix(std::string_view prefix) {
  lock(prefix);
  const Snapshot newest = engine_.sequencer().snapshot_with_pending();
  std::string value;
  for (const auto added = newest.scan(prefix, std::string(prefix) + kAfterAnyField); added->valid();
       added->next()) {
    if (!snapshot_.get(added->key(), value)) fail_conflict();
    net::cooperate();
  }
}

bool Transaction::read(std::string_view key, std::string& value) const {
  for (auto run = runs_.rbegin(); run != runs_.rend(); ++run) {
    const Change* change = find_change(**run, key);
    if (change == nullptr) continue;
    if (change->value) value = *change->value;
    return change->value.has_value();
  }
  return snapshot_.get(key, value);
}

void Transaction::count_memory_in(std::atomic<std::size_t>& total, std::size_t limit_bytes) {
  claim_ = query::MemoryClaim(
      &memory_.emplace(total, query::MemoryAccount::Limits{limit_bytes, limit_bytes}));
}

void Transaction::add(SealedWriteSet step, std::span<const std::string> locked_keys) {
  for (const std::string& key : locked_keys) lock(key);
  bytes_ += step.bytes.size() + step.changes.size() * kKeyOverheadBytes;
  if (bytes_ > kMaxTransactionBytes) {
    fail(ErrorCode::kTransactionTooLarge, "A transaction may write at most {} bytes on one shard",
         kMaxTransactionBytes);
  }
  // Drivers run the transaction again after this error, by when others will have ended.
  if (!claim_.try_hold(bytes_, query::Need::kVital)) {
    fail(ErrorCode::kWriteConflict,
         "This shard's open transactions hold all that they may (allTransactionsMemoryBytes)");
  }
  steps_->push_back(std::move(step.bytes));
  Overlay changes = std::move(step.changes);
  for (; !runs_.empty() && runs_.back()->size() <= 2 * changes.size(); runs_.pop_back()) {
    changes = merge(*runs_.back(), changes);
  }
  runs_.push_back(Run::make(std::move(changes), steps_));
}

Stamp Transaction::commit(std::optional<DocumentView> participants) {
  if (!wrote() && !participants) return {};
  WriteSetBuilder last;
  const IfPaused if_paused = participants ? IfPaused::kGiveUp : IfPaused::kWait;
  const CommitTimes times = log_steps(last, if_paused);
  last.add_item({ItemKind::kCommit, bytes_of(id_), bytes_of(times)});
  if (participants) last.add_item({ItemKind::kDecision, bytes_of(id_), participants->bytes()});
  last.add_outcomes(OutcomeTable::encode_commit(id_).view());
  return log_last(last.seal(), times.first_steps == ClusterTime(), if_paused);
}

Stamp Transaction::prepare(DocumentView coordinator, std::int64_t coordinator_term) {
  WriteSetBuilder last;
  log_steps(last, IfPaused::kGiveUp);
  Preparation preparation{coordinator, coordinator_term};
  for (const OpenName& open : names_) preparation.names.push_back(open.name.full());
  last.add_item({ItemKind::kPrepare, bytes_of(id_), preparation.encode().bytes()});
  SealedWriteSet sealed = last.seal();
  sealed.prepares = true;
  return log_last(std::move(sealed), false, IfPaused::kGiveUp);
}

// Logs all pieces but the last, which goes into `last` with the new collections. Those take effect
// with that write set, so a prepared transaction that aborts leaves them behind, empty.
CommitTimes Transaction::log_steps(WriteSetBuilder& last, IfPaused if_paused) {
  holdings_->open = false;
  Sequencer& sequencer = engine_.sequencer();
  CommitTimes times;
  StepsHeader header{.term = term_};
  Buffer piece;
  if (has_lsid()) {
    WriteSetBuilder first;
    first.add_item({ItemKind::kEvents, lsid_.bytes(), {}});
    piece.append(first.seal().bytes.view());
  }
  for (const Buffer& step : *steps_) {
    if (!piece.empty() && piece.size() + step.size() > kPieceBytes) {
      WriteSetBuilder writes;
      writes.add_item({ItemKind::kSteps, bytes_of(id_), bytes_of(header)}, piece.view());
      net::cooperate();
      sequencer.wait_for_room(if_paused);
      const Stamp stamp = sequencer.stamp(term_, {}, {}, writes.seal()).stamp;
      if (header.piece++ == 0) times.first_steps = stamp.time;
      piece.clear();
    }
    piece.append(step.view());
  }
  last.add_item({ItemKind::kSteps, bytes_of(id_), bytes_of(header)}, piece.view());
  for (const OpenName& open : names_) {
    if (!open.created) continue;
    last.put(Catalog::row_key(TableId::kCollections, open.name.full()),
             open.entry.collection->encode().bytes());
  }
  return times;
}

// Later writers must not miss the changes. Either they see them while they are pending, as any
// write set's, or the locks stay until they are applied.
Stamp Transaction::log_last(SealedWriteSet last, bool visible_to_writers, IfPaused if_paused) {
  Sequencer& sequencer = engine_.sequencer();
  sequencer.wait_for_room(if_paused);
  const ClusterTime basis = sequencer.applied_time();
  std::vector<CatalogUse> uses;
  for (const OpenName& open : names_) {
    if (!open.created) continue;
    const CatalogEntry now = engine_.catalog().find(open.name);
    if (now.collection || now.routing_version() != open.entry.routing_version() ||
        engine_.catalog().find_case_variant(open.name.database())) {
      fail_conflict();
    }
    uses.push_back(CatalogUse::of(open.name.full(), true));
    uses.push_back(CatalogUse::of(open.name.database()));
  }

  if (visible_to_writers) {
    const std::string_view steps[] = {find_steps(last)};
    last.changes = changes_of_steps(steps);
  } else {
    // They outlive this object, whose address a new transaction may then get.
    for (MultiWriteGate::Pass& pass : holdings_->passes) pass.disown();
    engine_.ledger().hold(id_, term_, std::move(holdings_));
  }
  try {
    const auto [accepted, stamp] = sequencer.stamp(term_, basis, uses, std::move(last), if_paused);
    if (!accepted) fail_conflict();
    holdings_.reset();
    return stamp;
  } catch (const Error&) {
    engine_.ledger().release(id_);
    throw;
  }
}

Stamp decide_prepared(Engine& engine, const TransactionId& id,
                      std::optional<ClusterTime> commit_time) {
  Sequencer& sequencer = engine.sequencer();
  const replication::Term term = sequencer.require_term();
  const Ledger::Entry prepared = engine.ledger().find(id, Ledger::Stage::kPrepared);
  // The applier may have taken a decision in and not yet published it.
  if (!prepared) return sequencer.stamp(term, {}, {}, {}).stamp;

  WriteSetBuilder writes;
  if (commit_time) {
    if (*commit_time <= prepared->prepared_at) {
      fail(ErrorCode::kProtocolError, "A commit time must be above the time of the prepare");
    }
    // So the decision, and whatever follows it on these keys, is stamped above the commit.
    engine.clock().advance(*commit_time);
    const CommitTimes times{*commit_time, prepared->first_steps};
    writes.add_item({ItemKind::kCommit, bytes_of(id), bytes_of(times)});
    writes.add_outcomes(OutcomeTable::encode_commit(id).view());
  } else {
    writes.add_item({ItemKind::kAbort, bytes_of(id), {}});
  }
  SealedWriteSet sealed = writes.seal();
  sealed.decides = prepared->prepared_at;
  return sequencer.stamp(term, {}, {}, std::move(sealed)).stamp;
}

}  // namespace ostraca::shard
