#include "shard/changes/history.h"

#include <algorithm>

#include "shard/transaction/sequencer.h"

namespace ostraca::shard {
namespace {

using replication::Entry;
using EntryIndex = replication::Index;

constexpr std::size_t kScanBytes = std::size_t{512} << 10;

[[noreturn]] void fail_history_lost() {
  fail(ErrorCode::kChangeStreamHistoryLost,
       "Resume of change stream was not possible, as the resume point is no longer in the log; "
       "--oplogSize sets how much is kept");
}

std::string_view write_sets_of(const Entry& entry) {
  return entry.kind == replication::EntryKind::kData ? entry.payload : "";
}

Place place_of(const Entry& entry, std::string_view part) {
  return {entry.index, static_cast<std::size_t>(part.data() - entry.payload.data()), part.size()};
}

Place place_of_steps(const Entry& entry, const Item& item) {
  return place_of(entry, item.value.substr(sizeof(StepsHeader)));
}

const Entry* find_in(const std::vector<Entry>& entries, EntryIndex index) {
  if (entries.empty() || index < entries.front().index || index > entries.back().index) {
    return nullptr;
  }
  return &entries[index - entries.front().index];
}

}  // namespace

std::string_view find_events(std::string_view items) {
  for (ByteReader reader(items); !reader.done();) {
    const Item item = Item::read(reader);
    if (item.kind == ItemKind::kEvents) return item.value;
  }
  return {};
}

History::History(Engine& engine, ClusterTime start)
    : engine_(engine),
      log_(engine.replica().committed_log()),
      subscription_(log_),
      start_(start),
      next_(find_entry(start)) {}

History::Entries History::read(EntryIndex first, std::size_t max_bytes) const {
  Entries entries = log_.read(first, max_bytes);
  if (entries.empty()) fail_history_lost();
  return entries;
}

// Some entries are replication's own, and have no time.
std::optional<ClusterTime> History::first_time_from(EntryIndex first, EntryIndex last) const {
  for (EntryIndex index = first; index <= last; ++index) {
    const Entries entries = log_.read(index, 1);
    // It has just been cut, so it is older than whatever can still be found.
    if (entries.empty()) return ClusterTime();
    ByteReader reader(write_sets_of(entries.front()));
    if (!reader.done()) return LoggedWriteSet::read(reader).time;
  }
  return std::nullopt;
}

// An entry before which all write sets are below `time`, and as late a one as is cheap to find.
EntryIndex History::find_entry(ClusterTime time) const {
  const EntryIndex base = log_.base();
  const EntryIndex last = log_.last();
  // The entry sought is the last at or before `low`. Steps back from the end double until they
  // pass it, so a stream that starts now reads little; then they halve.
  EntryIndex low = base;
  EntryIndex high = last + 1;
  for (EntryIndex step = 1; high - low > 1; step *= 2) {
    const EntryIndex probe = high - std::min(step, (high - low) / 2);
    const std::optional<ClusterTime> found = first_time_from(probe, high - 1);
    (found && *found <= time ? low : high) = probe;
    step = std::min(step, high - low);
  }
  if (low > base) return low;
  if (base == 0) return 1;
  // A log that starts at a checkpoint lacks the time of its base, and may have none in it yet.
  const Sequencer::Origin origin = engine_.sequencer().origin();
  if (origin.index >= base && time > origin.time) return base + 1;
  if (time > engine_.sequencer().applied_time()) return base + 1;
  fail_history_lost();
}

void History::scan() {
  // In this order, the entries up to `last` hold every commit up to `closed`.
  const ClusterTime closed = engine_.closed_time();
  const EntryIndex last = log_.last();
  if (next_ <= last) {
    scanned_ = read(next_, kScanBytes);
    for (const Entry& entry : scanned_) scan_entry(entry);
    next_ = scanned_.back().index + 1;
  } else if (waiting_.empty()) {
    scanned_.clear();
    reread_.clear();
  }
  is_behind_ = next_ <= last;
  closed_ = std::max(closed_, is_behind_ ? std::min(closed, closed_by_log_) : closed);
}

void History::scan_entry(const Entry& entry) {
  for (ByteReader reader(write_sets_of(entry)); !reader.done();) {
    const char* const start = reader.rest().data();
    const LoggedWriteSet write_set = LoggedWriteSet::read(reader);
    const ClusterTime time = write_set.time;
    if (!first_scanned_) first_scanned_ = time;
    closed_by_log_ = write_set.closed;
    for (ByteReader items(write_set.items); !items.done();) {
      const Item item = Item::read(items);
      if (item.kind == ItemKind::kEvents) {
        const Place place = place_of(entry, {start, reader.rest().data()});
        waiting_.emplace_hint(waiting_.end(), time, Commit{time, time, {}, {place}});
      } else if (item.kind >= ItemKind::kSteps && item.kind <= ItemKind::kDiscard) {
        scan_transaction_item(entry, item, time);
      }
    }
  }
}

// It follows the applier's rules, by which an item that finds its transaction at another stage
// does nothing.
void History::scan_transaction_item(const Entry& entry, const Item& item, ClusterTime time) {
  const auto id = decode_as<TransactionId>(item.key);
  if (item.kind == ItemKind::kCommit)
    return scan_commit(id, decode_as<CommitTimes>(item.value), time);
  if (item.kind == ItemKind::kSteps) {
    const auto header = decode_as<StepsHeader>(item.value);
    if (header.piece == 0) unfinished_[id] = {.term = header.term};
  }
  const auto found = unfinished_.find(id);
  if (found == unfinished_.end()) return;
  Unfinished& transaction = found->second;
  switch (item.kind) {
    case ItemKind::kSteps: transaction.pieces.push_back(place_of_steps(entry, item)); break;
    case ItemKind::kPrepare: transaction.is_prepared = true; break;
    case ItemKind::kAbort:
      if (transaction.is_prepared) unfinished_.erase(found);
      break;
    default:
      if (!transaction.is_prepared && transaction.term == decode_as<std::uint64_t>(item.value)) {
        unfinished_.erase(found);
      }
  }
}

void History::scan_commit(const TransactionId& id, const CommitTimes& times,
                          ClusterTime logged_at) {
  Commit commit{times.commit == ClusterTime() ? logged_at : times.commit, logged_at, id};
  if (auto found = unfinished_.extract(id)) {
    commit.pieces = std::move(found.mapped().pieces);
  } else if (commit.time >= start_ && times.first_steps < *first_scanned_ &&
             begun_earlier_.insert(id).second) {
    commit.pieces = find_earlier_steps(id, times.first_steps, logged_at);
  } else {
    return;  // It is too old to matter, or the decision has been logged twice.
  }
  const ClusterTime time = commit.time;
  waiting_.emplace(time, std::move(commit));
}

// `first` is the time of the write set with the first of them, and `last` that of the commit.
std::vector<Place> History::find_earlier_steps(const TransactionId& id, ClusterTime first,
                                               ClusterTime last) const {
  std::vector<Place> pieces;
  // Returns whether more may follow.
  const auto search = [&](const Entry& entry) {
    for (ByteReader reader(write_sets_of(entry)); !reader.done();) {
      const LoggedWriteSet write_set = LoggedWriteSet::read(reader);
      for (ByteReader items(write_set.time < first ? "" : write_set.items); !items.done();) {
        const Item item = Item::read(items);
        if (item.key != bytes_of(id)) continue;
        if (item.kind == ItemKind::kPrepare) return false;
        if (item.kind == ItemKind::kSteps) pieces.push_back(place_of_steps(entry, item));
      }
      if (write_set.time >= last) return false;
    }
    return true;
  };
  for (EntryIndex next = find_entry(first);;) {
    const Entries entries = read(next, kScanBytes);
    if (!std::ranges::all_of(entries, search)) return pieces;
    next = entries.back().index + 1;
  }
}

std::optional<Commit> History::take() {
  if (waiting_.empty() || waiting_.begin()->first > closed_) return std::nullopt;
  return std::move(waiting_.extract(waiting_.begin()).mapped());
}

Piece History::load(const Place& place) {
  const Entry* entry = find_in(scanned_, place.entry);
  if (entry == nullptr) entry = find_in(reread_, place.entry);
  if (entry == nullptr) {
    reread_ = read(place.entry, kScanBytes);
    entry = &reread_.front();
  }
  return {entry->owner, entry->payload.substr(place.offset, place.size)};
}

}  // namespace ostraca::shard
