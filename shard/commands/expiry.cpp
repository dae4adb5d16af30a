#include "shard/commands/expiry.h"

#include <algorithm>
#include <set>
#include <unordered_map>
#include <utility>

#include "server/clock.h"
#include "server/log.h"
#include "server/monitoring/counters.h"
#include "server/net/sync.h"
#include "server/parameters.h"
#include "server/query/match/filter.h"
#include "server/query/match/intervals.h"
#include "shard/bucket/series_expiry.h"
#include "shard/catalog/owning.h"
#include "shard/catalog/time_series.h"
#include "shard/index/documents.h"
#include "shard/planner/records.h"
#include "shard/transaction/prepared_wait.h"

namespace ostraca::shard {
namespace {

using std::chrono::milliseconds;
using std::chrono::seconds;

constexpr std::size_t kBatchRecords = 512;
// After this many the other collections have their turn.
constexpr std::int64_t kMaxDeletionsPerVisit = 20'000;
constexpr std::int64_t kMillisPerSecond = 1000;
constexpr std::int64_t kMaxSeconds = INT64_MAX / kMillisPerSecond;
constexpr std::int64_t kRetryMillis = 5000;
constexpr std::int64_t kNeverMillis = INT64_MAX;
// A document that a transaction holds must not keep the other collections waiting.
constexpr seconds kLockPatience{1};
constexpr seconds kParameterPoll{1};
// The wall clock may jump, so no sleep trusts it for longer.
constexpr std::int64_t kLongestSleepMillis = 60'000;

std::int64_t now_millis() { return ClusterClock::to_date(ClusterClock::wall_time()).millis; }

// As in MongoDB, an index whose keys are not the dates themselves expires nothing.
std::optional<std::int64_t> lifetime_in(const Collection& collection, const Index& index) {
  if (collection.series) return std::nullopt;
  if (!index.ready || index.key_maker || index.fields[0].hashed) return std::nullopt;
  const Value clustered = index.is_id() ? collection.options["expireAfterSeconds"] : Value();
  if (clustered.is_number()) return std::min(clustered.to_long(), kMaxSeconds) * kMillisPerSecond;
  if (!index.expire_after_seconds) return std::nullopt;
  return *index.expire_after_seconds * kMillisPerSecond;
}

// Its copy on another shard may be complete, and would then report the same deletes again.
bool is_leaving(const CatalogEntry& entry) { return entry.database.dropping && !entry.tracked(); }

// Finds out from the applier which collections need another look.
class Stirrings final : public KeyObserver {
 public:
  explicit Stirrings(Engine& engine) : engine_(engine) { engine.add_observer(*this); }
  ~Stirrings() override { engine_.remove_observer(*this); }
  Stirrings(const Stirrings&) = delete;
  Stirrings& operator=(const Stirrings&) = delete;

  // Waits for some, until the deadline.
  std::set<std::string> take(net::Deadline deadline) {
    std::unique_lock lock(mutex_);
    changed_.wait_for(lock, [this] { return !stirred_.empty(); }, deadline);
    return std::exchange(stirred_, {});
  }

 private:
  void note(const Change& change) override {
    const TableId table = table_of(change.key);
    if (table == TableId::kCollections || table == TableId::kPlacements) {
      redefined_.emplace(change.key.substr(kTablePrefixSize));
    } else if (!owners_.empty() && owners_.contains(table)) {
      written_.insert(table);
    }
  }

  void published() override {
    if (!std::exchange(loaded_, true)) {
      for (const CatalogEntry& entry : engine_.catalog().list()) follow(*entry.collection);
    }
    for (const TableId table : std::exchange(written_, {})) stir(owners_.at(table));
    for (const std::string& name : std::exchange(redefined_, {})) {
      if (auto followed = tables_.extract(name)) {
        for (const TableId table : followed.mapped()) forget(table, name);
        stir(name);
      }
      const CatalogEntry entry = engine_.catalog().find(Namespace::parse(name));
      if (entry.collection) follow(*entry.collection);
    }
  }

  // After a rename, the table may already belong to the new name.
  void forget(TableId table, const std::string& name) {
    const auto owner = owners_.find(table);
    if (owner != owners_.end() && owner->second == name) owners_.erase(owner);
  }

  void follow(const Collection& collection) {
    if (is_name_of_copy(collection.name)) return;  // It follows the original's deletes.
    for (const Index& index : collection.indexes) {
      if (lifetime_in(collection, index)) follow(collection, index.table);
    }
    if (has_expiring_series(collection)) follow(collection, collection.table);
  }

  void follow(const Collection& collection, TableId table) {
    const std::string name(collection.name.full());
    owners_[table] = name;
    tables_[name].push_back(table);
    stir(name);
  }

  void stir(const std::string& name) {
    const std::lock_guard lock(mutex_);
    stirred_.insert(name);
    changed_.notify_all();
  }

  Engine& engine_;
  // Only the applier's calls use these.
  bool loaded_ = false;
  std::unordered_map<TableId, std::string> owners_;
  std::unordered_map<std::string, std::vector<TableId>> tables_;
  std::set<TableId> written_;
  std::set<std::string> redefined_;

  std::mutex mutex_;
  net::Condition changed_;
  std::set<std::string> stirred_;
};

// When each collection's next document expires.
class Schedule {
 public:
  void set(const std::string& name, std::int64_t due) {
    if (auto earlier = due_.extract(name)) queue_.erase({earlier.mapped(), name});
    if (due == kNeverMillis) return;
    due_.emplace(name, due);
    queue_.emplace(due, name);
  }

  std::int64_t earliest() const { return queue_.empty() ? kNeverMillis : queue_.begin()->first; }

  void add_due(std::int64_t now, std::set<std::string>& names) const {
    for (auto at = queue_.begin(); at != queue_.end() && at->first <= now; ++at) {
      names.insert(at->second);
    }
  }

 private:
  std::unordered_map<std::string, std::int64_t> due_;
  std::set<std::pair<std::int64_t, std::string>> queue_;
};

// One look at one TTL index.
class Sweep {
 public:
  Sweep(Engine& engine, const ReadView& view, const Index& index)
      : engine_(engine),
        view_(view),
        index_(index),
        name_(view.entry.collection->name),
        lifetime_(*lifetime_in(*view.entry.collection, index)),
        cutoff_{now_millis() - lifetime_} {}

  // Returns when to look again.
  std::int64_t run() {
    const auto [start, stop] = keys_of({{Date{INT64_MIN}}, {cutoff_}});
    RecordStream records =
        find_records_in_range(view_.snapshot, view_.entry.collection, index_, start, stop);
    Stamp last_write;
    Writer writer(engine_, last_write);
    for (auto batch = records.next(kBatchRecords); !batch.empty();
         batch = records.next(kBatchRecords)) {
      std::vector<bool> erased(batch.size());
      {
        const net::TimeLimit limit(net::Clock::now() + kLockPatience,
                                   ErrorCode::kExceededTimeLimit);
        writer.run(batch.size(), [&](std::size_t i) { erased[i] = erase(writer, batch[i].id); });
      }
      engine_.wait(last_write);
      deleted_ += std::count(erased.begin(), erased.end(), true);
      if (deleted_ >= kMaxDeletionsPerVisit) return 0;
    }
    return met_move_ ? now_millis() + kRetryMillis : next_expiry();
  }

  std::int64_t deleted() const { return deleted_; }

 private:
  Direction direction() const { return index_.fields[0].direction; }
  query::Interval::KeyRange keys_of(const query::Interval& dates) const {
    return dates.keys(direction());
  }

  bool has_expired(DocumentView document) const {
    if (index_.partial_filter && !index_.partial_filter->matches(document)) return false;
    bool expired = false;
    query::for_each_key(document, index_.paths, [&](std::span<const Value> key) {
      expired |= key[0].type() == Type::kDate && key[0].as_date().millis <= cutoff_.millis;
    });
    return expired;
  }

  // A change of the definition or of the placement brings another visit.
  bool erase(Writer& writer, const RecordId& id) {
    const CatalogEntry& entry = writer.open(name_);
    const Index* index = entry.collection ? entry.collection->find_index(index_.name) : nullptr;
    met_move_ = met_move_ || is_leaving(entry);
    if (index == nullptr || index->table != index_.table || entry.frozen() || met_move_ ||
        lifetime_in(*entry.collection, *index) != lifetime_) {
      return false;
    }
    const std::optional<DocumentView> document =
        lock_record(writer, *entry.collection, id, record_);
    if (!document || !has_expired(*document) || !is_owned(entry, *document)) return false;
    erase_document(writer, name_, id, *document);
    writer.events().add_delete(entry, *document);
    return true;
  }

  std::int64_t next_expiry() const {
    const auto [start, stop] = keys_of({{cutoff_, false}, {Date{kNeverMillis - lifetime_}}});
    const std::string prefix = table_prefix(index_.table);
    const auto entry = view_.snapshot.scan(prefix + start, prefix + stop, direction());
    if (!entry->valid()) return kNeverMillis;
    std::string field(entry->key().substr(kTablePrefixSize));
    field.resize(key_field_size(field, direction()));
    return decode_key(field, direction()).as_date().millis + lifetime_;
  }

  Engine& engine_;
  const ReadView& view_;
  const Index& index_;
  const Namespace& name_;
  const std::int64_t lifetime_;
  const Date cutoff_;
  std::string record_;
  std::int64_t deleted_ = 0;
  bool met_move_ = false;  // Of its database, whose end brings no visit.
};

// A look at a time-series collection costs something for each series, whether or not any is due, so
// it waits for many times as long as the last one took. Returns when to come again.
class SeriesVisits {
 public:
  std::int64_t visit(Engine& engine, const ReadView& view, Counters& counters) {
    const std::int64_t began = now_millis();
    std::erase_if(resting_, [began](const auto& entry) { return entry.second <= began; });
    const TableId table = view.entry.collection->table;
    if (resting_.contains(table)) return resting_.at(table);
    SeriesExpiry expiry;
    net::run_blocking([&] { expiry = expire_series(engine, view, Date{began}); });
    counters.add(Count::kExpiredDocuments, expiry.deleted);
    const std::int64_t ended = now_millis();
    resting_[table] = ended + std::min(kRestFactor * (ended - began), kLongestSleepMillis);
    return expiry.next_due;
  }

 private:
  static constexpr std::int64_t kRestFactor = 20;

  std::unordered_map<TableId, std::int64_t> resting_;  // Until when.
};

// Returns when to come again.
std::int64_t visit(Engine& engine, const std::string& name, SeriesVisits& series,
                   Counters& counters) {
  try {
    const ReadView view = engine.read(Namespace::parse(name));
    std::int64_t due = kNeverMillis;
    if (!view.entry.collection) return due;
    outwait_prepared(view.snapshot, view.entry.collection->table);
    if (has_expiring_series(*view.entry.collection)) return series.visit(engine, view, counters);
    for (const Index& index : view.entry.collection->indexes) {
      if (!lifetime_in(*view.entry.collection, index)) continue;
      Sweep sweep(engine, view, index);
      due = std::min(due, sweep.run());
      counters.add(Count::kExpiredDocuments, sweep.deleted());
    }
    return due;
  } catch (const Error& error) {
    net::check_interrupt();
    log::warning("Could not delete the expired documents of {}: {}", name, error.what());
    return now_millis() + kRetryMillis;
  }
}

// The parameters may change meanwhile.
void rest(const Parameters& parameters, net::Deadline last_pass) {
  while (true) {
    const net::Duration left =
        last_pass + seconds(parameters.expiry_period_seconds.load()) - net::Clock::now();
    if (!parameters.expiry_enabled) {
      net::sleep_for(kParameterPoll);
    } else if (left > net::Duration()) {
      net::sleep_for(std::min<net::Duration>(left, kParameterPoll));
    } else {
      return;
    }
  }
}

}  // namespace

void expire_documents(Server& server, Engine& engine) {
  Stirrings stirrings(engine);
  Schedule schedule;
  SeriesVisits series;
  net::Deadline last_pass;
  while (true) {
    const std::int64_t wait =
        std::clamp<std::int64_t>(schedule.earliest() - now_millis(), 0, kLongestSleepMillis);
    const bool idle = schedule.earliest() == kNeverMillis;
    std::set<std::string> names =
        stirrings.take(idle ? net::kNever : net::Clock::now() + milliseconds(wait));
    const bool behind = schedule.earliest() == 0;
    rest(server.parameters(), behind ? net::Deadline() : last_pass);
    schedule.add_due(now_millis(), names);
    if (names.empty()) continue;
    for (const std::string& name : names)
      schedule.set(name, visit(engine, name, series, server.counters()));
    server.counters().add(Count::kExpiryPasses);
    last_pass = net::Clock::now();
  }
}

}  // namespace ostraca::shard
