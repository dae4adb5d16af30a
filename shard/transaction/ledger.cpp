#include "shard/transaction/ledger.h"

#include <algorithm>

#include "proto/fields.h"

namespace ostraca::shard {
namespace {

std::string row_key(const TransactionId& id, std::size_t row) {
  std::string key = table_prefix(TableId::kTransactions).append(bytes_of(id));
  return key.append(bytes_of(big_endian(static_cast<std::uint32_t>(row))));
}

}  // namespace

Document Preparation::encode() const {
  Builder out;
  out.add("coordinator", coordinator).add("term", coordinator_term).open_array("names");
  for (const std::string_view name : names) out.push(name);
  return out.close().finish();
}

Preparation Preparation::decode(DocumentView stored) {
  const Fields fields(stored, "preparation");
  return {fields.document("coordinator"), fields.integer("term"), fields.strings("names")};
}

Ledger::Entry Ledger::find(const TransactionId& id, Stage stage) const {
  const std::lock_guard lock(mutex_);
  const auto found = entries_.find(id);
  return found != entries_.end() && found->second->stage == stage ? found->second : nullptr;
}

std::vector<Ledger::Entry> Ledger::list(Stage stage) const {
  std::vector<Entry> listed;
  const std::lock_guard lock(mutex_);
  for (const auto& [id, entry] : entries_) {
    if (entry->stage == stage) listed.push_back(entry);
  }
  return listed;
}

std::vector<std::pair<TransactionId, std::uint64_t>> Ledger::list_unfinished() const {
  std::vector<std::pair<TransactionId, std::uint64_t>> listed;
  const std::lock_guard lock(mutex_);
  for (const auto& [id, entry] : entries_) {
    if (entry->stage == Stage::kSteps) listed.emplace_back(id, entry->term);
  }
  return listed;
}

bool Ledger::empty() const {
  const std::lock_guard lock(mutex_);
  return entries_.empty();
}

void Ledger::hold(const TransactionId& id, std::uint64_t term, std::unique_ptr<Holdings> holdings) {
  const std::lock_guard lock(mutex_);
  if (term == term_) held_.emplace(id, std::move(holdings));
}

void Ledger::release(const TransactionId& id) {
  decltype(held_)::node_type released;  // Destroyed after the mutex is released.
  const std::lock_guard lock(mutex_);
  released = held_.extract(id);
}

std::shared_ptr<LoggedTransaction> Ledger::apply(const Item& item, ClusterTime time) {
  const auto id = decode_as<TransactionId>(item.key);
  const std::lock_guard lock(mutex_);
  const auto found = entries_.find(id);
  const auto is_at = [&](Stage stage) {
    return found != entries_.end() && found->second->stage == stage;
  };
  // A decision may be logged twice, by the coordinator's word and by the answer to a question.
  switch (item.kind) {
    case ItemKind::kCommit: {
      const ClusterTime given = decode_as<CommitTimes>(item.value).commit;
      const bool was_prepared = given != ClusterTime();
      if (!is_at(was_prepared ? Stage::kPrepared : Stage::kSteps)) return nullptr;
      found->second->committed_at = was_prepared ? given : time;
      if (was_prepared) note_shared_commit(given);
      return remove(found);
    }
    case ItemKind::kAbort: return is_at(Stage::kPrepared) ? remove(found) : nullptr;
    case ItemKind::kDiscard:
      if (is_at(Stage::kSteps) && found->second->term == decode_as<std::uint64_t>(item.value)) {
        remove(found);
      }
      return nullptr;
    case ItemKind::kForget:
      if (is_at(Stage::kDecided)) remove(found);
      return nullptr;
    case ItemKind::kSteps:
      if (is_at(Stage::kSteps) && decode_as<StepsHeader>(item.value).piece == 0) remove(found);
      break;
    default: break;
  }
  add(id, item, time);
  return nullptr;
}

void Ledger::add(const TransactionId& id, const Item& item, ClusterTime time) {
  std::shared_ptr<LoggedTransaction>& entry = entries_[id];
  if (!entry) {
    entry = std::make_shared<LoggedTransaction>();
    entry->id = id;
    entry->first_steps = time;
  }
  INVARIANT(entry->stage == Stage::kSteps);
  constexpr std::size_t kRowOverheadBytes = 64;
  Buffer& row = entry->rows.emplace_back();
  row.reserve(item.value.size() + kRowOverheadBytes);
  row.put(time);
  append_item(row, item);
  const std::string_view value = row.view().substr(row.size() - item.value.size());

  if (item.kind == ItemKind::kSteps) {
    const auto header = decode_as<StepsHeader>(value);
    INVARIANT(header.piece == entry->pieces.size());
    entry->term = header.term;
    entry->pieces.push_back(value.substr(sizeof header));
    return;
  }
  entry->details = DocumentView(value.data());
  entry->since = net::Clock::now();
  if (item.kind == ItemKind::kPrepare) {
    entry->stage = Stage::kPrepared;
    entry->prepared_at = time;
    entry->changes = changes_of_steps(entry->pieces);
    undecided_.reset();
  } else {
    entry->stage = Stage::kDecided;
    entry->committed_at = time;
    note_shared_commit(time);
  }
}

std::shared_ptr<LoggedTransaction> Ledger::remove(Entries::iterator entry) {
  std::shared_ptr<LoggedTransaction> removed = std::move(entry->second);
  entries_.erase(entry);
  for (std::size_t row = 0; row < removed->saved_rows; ++row) {
    stale_rows_.push_back(row_key(removed->id, row));
  }
  if (removed->stage == Stage::kPrepared) undecided_.reset();
  return removed;
}

void Ledger::note_shared_commit(ClusterTime time) {
  newest_shared_commit_ = std::max(newest_shared_commit_.load(), time.bits());
}

std::shared_ptr<const UndecidedList> Ledger::undecided() {
  const std::lock_guard lock(mutex_);
  if (undecided_) return *undecided_;
  UndecidedList list;
  for (const auto& [id, entry] : entries_) {
    if (entry->stage == Stage::kPrepared) list.push_back(entry);
  }
  std::ranges::sort(list, {}, [](const auto& entry) { return entry->prepared_at; });
  undecided_ = list.empty() ? nullptr : std::make_shared<const UndecidedList>(std::move(list));
  return *undecided_;
}

void Ledger::load(const Snapshot& snapshot, ClusterTime time) {
  const std::lock_guard lock(mutex_);
  for (const auto& [id, entry] : std::exchange(entries_, {})) entry->abandon();
  stale_rows_.clear();
  undecided_.reset();
  // Which of the stored commits were shared is not on record.
  note_shared_commit(time);
  const TableId table = TableId::kTransactions;
  for (const auto row = snapshot.scan(table_prefix(table), table_end(table)); row->valid();
       row->next()) {
    ByteReader reader(row->value());
    const auto logged_at = reader.get<ClusterTime>();
    const Item item = Item::read(reader);
    add(decode_as<TransactionId>(item.key), item, logged_at);
  }
  for (const auto& [id, entry] : entries_) entry->saved_rows = entry->rows.size();
}

void Ledger::save(FunctionRef<void(const Change&)> write) {
  const std::lock_guard lock(mutex_);
  for (const std::string& key : std::exchange(stale_rows_, {})) write({key, std::nullopt});
  for (const auto& [id, entry] : entries_) {
    for (std::size_t& row = entry->saved_rows; row < entry->rows.size(); ++row) {
      write({row_key(id, row), entry->rows[row].view()});
    }
  }
}

void Ledger::start_leading(std::uint64_t term) {
  const std::lock_guard lock(mutex_);
  term_ = term;
  for (const auto& [id, entry] : entries_) {
    if (entry->stage != Stage::kPrepared) continue;
    // Whoever still has one of these locks or has closed a gate is of an earlier term, and can
    // stamp nothing.
    auto holdings = std::make_unique<Holdings>(locks_);
    holdings->open = false;
    for (const Change& change : entry->changes) {
      locks_.seize(holdings->locks.emplace_back(LockTable::id_of(change.key)), holdings->holder());
    }
    for (const std::string_view name : Preparation::decode(entry->details).names) {
      holdings->passes.emplace_back(gate_, Namespace::parse(name), std::adopt_lock);
    }
    held_.emplace(id, std::move(holdings));
  }
}

void Ledger::stop_leading() {
  const std::lock_guard lock(mutex_);
  term_ = 0;
  held_.clear();
}

}  // namespace ostraca::shard
