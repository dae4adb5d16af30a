#include "shard/bucket/sealer.h"

#include <map>
#include <mutex>

#include "server/log.h"
#include "server/net/sync.h"
#include "shard/bucket/sealing.h"
#include "shard/transaction/prepared_wait.h"

namespace ostraca::shard {
namespace {

using namespace std::chrono_literals;

// Sealing rewrites a series' tail, so it waits until that is worth while: for much to gather, for
// less if nothing more has come for a moment, and for any amount in the end.
constexpr std::size_t kManyBuckets = 160;
constexpr std::size_t kManyRows = 4 * kMaxBucketRows;
constexpr std::size_t kSomeBuckets = 8;
constexpr std::size_t kSomeRows = kMaxBucketRows / 8;
constexpr auto kMoment = 1s;
constexpr auto kLongestWait = 10min;
constexpr auto kRest = 100ms;
// Past this many series, the rest are only counted, and their collection is swept as a whole.
constexpr std::size_t kMaxTrackedSeries = 32'768;
constexpr std::size_t kBucketsPerSweep = std::size_t{8} << 20;

// What has come since the last sealing.
struct Gathered {
  net::Deadline first = net::Clock::now();
  net::Deadline last = first;
  std::size_t buckets = 0;
  std::size_t rows = 0;

  bool is_much() const { return buckets >= kManyBuckets || rows >= kManyRows; }
  bool is_some() const { return buckets >= kSomeBuckets || rows >= kSomeRows; }
  net::Deadline series_due() const {
    if (is_much()) return first;
    return is_some() ? std::min(last + kMoment, first + kLongestWait) : first + kLongestWait;
  }
  net::Deadline sweep_due() const {
    return buckets >= kBucketsPerSweep ? first : first + kLongestWait;
  }
};

struct Work {
  std::vector<SeriesId> series;
  bool sweep = false;
};

// Learns from the applier what there is to seal, in bounded memory.
class Backlog final : public KeyObserver {
 public:
  explicit Backlog(Engine& engine) : engine_(engine) { engine.add_observer(*this); }
  ~Backlog() override { engine_.remove_observer(*this); }
  Backlog(const Backlog&) = delete;
  Backlog& operator=(const Backlog&) = delete;

  // For what an earlier primary, or a sweep that failed, may have left.
  void add_sweep(TableId table) {
    const std::lock_guard lock(mutex_);
    sweeps_[table].first -= kLongestWait - kMoment;
  }

  void add_again(TableId table, const Work& work) {
    if (work.sweep) add_sweep(table);
    const std::lock_guard lock(mutex_);
    for (const SeriesId id : work.series) add(table, id, kSomeBuckets, 0);
  }

  // Waits for some.
  std::map<TableId, Work> take() {
    std::unique_lock lock(mutex_);
    while (true) {
      std::map<TableId, Work> due;
      const net::Deadline next = take_due(due);
      if (!due.empty()) return due;
      stirred_ = false;
      changed_.wait_for(lock, [this] { return stirred_; }, next);
    }
  }

 private:
  void note(const Change& change) override {
    const std::optional<BucketKey> key = BucketKey::parse(change.key);
    if (!key) return;
    const bool is_fresh = key->kind == BucketKey::Kind::kFresh;
    if (is_fresh != change.value.has_value()) return;
    // With a sealed bucket gone, the series may be empty.
    const std::size_t buckets = is_fresh ? 1 : kSomeBuckets;
    const std::size_t rows = is_fresh ? rows_in(*change.value) : 0;
    const std::lock_guard lock(mutex_);
    add(table_of(change.key), key->series, buckets, rows);
  }

  void published() override {}

  // The key of a record in a clustered collection, or of a unique index's entry, may look like a
  // bucket's, and the applier must not fail for that.
  static std::size_t rows_in(std::string_view value) {
    try {
      return value.starts_with(static_cast<char>(RecordFormat::kBucket)) ? Bucket(value).rows() : 0;
    } catch (const Error&) {
      return 0;
    }
  }

  void add(TableId table, SeriesId id, std::size_t buckets, std::size_t rows) {
    const bool is_tracked = series_.size() < kMaxTrackedSeries || series_.contains({table, id});
    Gathered& gathered = is_tracked ? series_[{table, id}] : sweeps_[table];
    const auto urgency = [&gathered] {
      return std::tuple(gathered.buckets > 0, gathered.is_some(), gathered.is_much(),
                        gathered.buckets >= kBucketsPerSweep);
    };
    const auto before = urgency();
    gathered.buckets += buckets;
    gathered.rows += rows;
    gathered.last = net::Clock::now();
    if (urgency() != before && !std::exchange(stirred_, true)) changed_.notify_all();
  }

  // Returns when the next of the others is due.
  net::Deadline take_due(std::map<TableId, Work>& due) {
    const net::Deadline now = net::Clock::now();
    net::Deadline next = net::kNever;
    const auto has_come = [&](net::Deadline time) {
      if (time > now) next = std::min(next, time);
      return time <= now;
    };
    std::erase_if(series_, [&](const auto& entry) {
      if (!has_come(entry.second.series_due())) return false;
      due[entry.first.first].series.push_back(entry.first.second);
      return true;
    });
    std::erase_if(sweeps_, [&](const auto& entry) {
      return has_come(entry.second.sweep_due()) && (due[entry.first].sweep = true);
    });
    return next;
  }

  Engine& engine_;
  std::mutex mutex_;
  net::Condition changed_;
  bool stirred_ = false;
  std::map<std::pair<TableId, SeriesId>, Gathered> series_;
  std::map<TableId, Gathered> sweeps_;
};

// The names of the time-series collections, by their tables.
class Names {
 public:
  explicit Names(const Catalog& catalog) : catalog_(catalog) { reload(); }

  const std::map<TableId, Namespace>& all() const { return names_; }

  // Null if it is gone.
  const Namespace* find(TableId table) {
    const auto known = names_.find(table);
    const auto holder = known == names_.end() ? nullptr : catalog_.find(known->second).collection;
    if (!holder || holder->table != table) reload();
    return names_.contains(table) ? &names_.at(table) : nullptr;
  }

 private:
  void reload() {
    names_.clear();
    for (const CatalogEntry& entry : catalog_.list()) {
      if (entry.collection->series) names_.emplace(entry.collection->table, entry.collection->name);
    }
  }

  const Catalog& catalog_;
  std::map<TableId, Namespace> names_;
};

// Returns what needs another try.
Work perform(Engine& engine, const Namespace& name, TableId table, const Work& work) {
  try {
    const ReadView view = engine.read(name);
    if (!view.entry.collection || view.entry.collection->table != table) return work;
    outwait_prepared(view.snapshot, table);
    return {work.sweep ? seal_collection(engine, view) : seal_series(engine, view, work.series)};
  } catch (const Error& error) {
    net::check_interrupt();
    if (error.code() != ErrorCode::kLockTimeout) {
      log::warning("Could not seal the buckets of {}: {}", name.full(), error.what());
    }
    return work;
  }
}

}  // namespace

void keep_series_sealed(Engine& engine) {
  Backlog backlog(engine);
  Names names(engine.catalog());
  for (const auto& [table, name] : names.all()) backlog.add_sweep(table);
  for (;; net::sleep_for(kRest)) {
    for (const auto& [table, work] : backlog.take()) {
      const Namespace* name = names.find(table);
      if (name == nullptr) continue;
      net::run_blocking([&] { backlog.add_again(table, perform(engine, *name, table, work)); });
    }
  }
}

}  // namespace ostraca::shard
