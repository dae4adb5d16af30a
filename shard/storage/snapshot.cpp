#include "shard/storage/snapshot.h"

#include <rocksdb/perf_context.h>

#include <algorithm>

#include "proto/error.h"
#include "server/net/stall.h"
#include "server/net/task.h"
#include "shard/storage/database.h"
#include "shard/storage/undecided.h"

namespace ostraca::shard {
namespace {

// One step may have to pass any number of erased keys. More than this count as a miss.
constexpr std::uint64_t kMaxSkipsOnLoop = 4096;

// Erased keys hurt the scans that want only a few, and looking for gaps would slow the others.
constexpr int kStepsMindingGaps = 2;

// A cursor over more overlays than this merges them first. A transaction's are fewer, and may be
// too large to merge for every scan.
constexpr std::size_t kMaxLayers = 24;

bool on_event_loop() { return net::Loop::current() != nullptr; }

// The next values follow this one in its block, and a scan would otherwise wait for each in turn.
void prefetch_beyond(std::string_view value) {
  constexpr std::size_t kLineBytes = 64;
  constexpr std::size_t kDistanceBytes = 1024;
  const std::uintptr_t ahead =
      reinterpret_cast<std::uintptr_t>(value.data()) + std::max(value.size(), kDistanceBytes);
  const std::size_t bytes = std::min(value.size() + kLineBytes / 2, kDistanceBytes / 2);
  for (std::size_t offset = 0; offset < bytes; offset += kLineBytes) {
    __builtin_prefetch(reinterpret_cast<const void*>(ahead + offset));
  }
}

// On an event loop it starts with an iterator that may not touch the disk, and changes for good to
// one that may at the first miss.
class StoreCursor final : public Cursor {
 public:
  StoreCursor(std::shared_ptr<const Epoch> epoch, ClusterTime time, std::string_view lower,
              std::string_view upper, Direction direction)
      : epoch_(std::move(epoch)),
        read_time_(time),
        time_(time),
        lower_(lower),
        upper_(upper),
        lower_slice_(lower_),
        upper_slice_(upper_),
        ascending_(direction == Direction::kAscending),
        minds_gaps_(time <= epoch_->database->rows().settled_time()) {
    open(on_event_loop());
    seek(ascending_ ? lower_ : upper_);
  }

  bool valid() const override { return valid_; }
  std::string_view key() const override { return iterator_->key().ToStringView(); }
  std::string_view value() const override {
    const std::string_view value = iterator_->value().ToStringView();
    if (ascending_) prefetch_beyond(value);
    return value;
  }
  bool missed_cache() const override { return !cache_only_; }

  void next() override {
    if (cache_only_ || steps_minding_gaps_ > 0) {
      // Where to seek if the step misses or jumps: just past this key.
      target_ = key();
      if (ascending_) target_.push_back('\0');
    }
    const auto step = [this] { ascending_ ? iterator_->Next() : iterator_->Prev(); };
    if (steps_minding_gaps_ == 0) return move(step);
    --steps_minding_gaps_;
    cross_gap(step);
  }

  void seek(std::string_view key) override {
    target_ = key;
    const auto step = [this] { seek_target(); };
    if (!minds_gaps_) return move(step);
    if (ascending_ && target_ < lower_) target_ = lower_;
    if (!ascending_ && target_ > upper_) target_ = upper_;
    steps_minding_gaps_ = kStepsMindingGaps;
    cross_gap(step);
  }

 private:
  void open(bool cache_only) {
    rocksdb::ReadOptions options;
    options.timestamp = &time_.slice();
    options.iterate_lower_bound = &lower_slice_;
    options.iterate_upper_bound = &upper_slice_;
    options.read_tier = cache_only ? rocksdb::kBlockCacheTier : rocksdb::kReadAllTier;
    if (cache_only) options.max_skippable_internal_keys = kMaxSkipsOnLoop;
    iterator_.reset(epoch_->database->rocks().NewIterator(options));
    cache_only_ = cache_only;
  }

  void seek_target() {
    if (ascending_) return iterator_->Seek(target_);
    iterator_->SeekForPrev(target_);
    if (iterator_->Valid() && key() == target_) iterator_->Prev();
  }

  // `step` moves to where a seek of the target would.
  template <class Step>
  void cross_gap(const Step& step) {
    GapCache& gaps = epoch_->database->gaps();
    start_ = target_;
    const bool jumps =
        gaps.skip(target_, read_time_, ascending_ ? Direction::kAscending : Direction::kDescending);
    erased_ = 0;
    move([&] { count_erased([&] { jumps ? seek_target() : step(); }); });
    if (erased_ == 0) return;
    if (ascending_) return gaps.offer(start_, valid_ ? key() : upper_, read_time_, erased_);
    gaps.offer(valid_ ? std::string(key()) + '\0' : lower_, start_, read_time_, erased_);
  }

  template <class Step>
  void count_erased(const Step& step) {
    const std::uint64_t& count = rocksdb::get_perf_context()->internal_delete_skipped_count;
    const std::uint64_t before = count;
    step();
    erased_ += count - before;
  }

  template <class Step>
  void move(const Step& step) {
    if (cache_only_ || !on_event_loop()) {
      step();
    } else {
      net::run_blocking(step);
    }
    valid_ = iterator_->Valid();
    if (valid_) return;
    if (cache_only_ && iterator_->status().IsIncomplete()) {
      open(false);
      net::run_blocking([this] { count_erased([this] { seek_target(); }); });
      valid_ = iterator_->Valid();
    }
    require(iterator_->status());
  }

  std::shared_ptr<const Epoch> epoch_;
  ClusterTime read_time_;
  Timestamp time_;
  std::string lower_;
  std::string upper_;
  rocksdb::Slice lower_slice_;
  rocksdb::Slice upper_slice_;
  bool ascending_;
  bool minds_gaps_;
  int steps_minding_gaps_ = 0;
  std::uint64_t erased_ = 0;  // That the last of those has passed.
  std::string start_;         // Of that step.
  bool cache_only_ = false;
  bool valid_ = false;
  std::string target_;
  std::unique_ptr<rocksdb::Iterator> iterator_;
};

Overlay::const_iterator first_at_or_above(const Overlay& changes, std::string_view key) {
  return std::ranges::lower_bound(changes, key, {}, &Change::key);
}

std::span<const Change> between(const Overlay& changes, std::string_view lower,
                                std::string_view upper) {
  return {first_at_or_above(changes, lower), first_at_or_above(changes, upper)};
}

// Changes, and whatever keeps them and their bytes alive.
struct Layer {
  std::span<const Change> changes;
  std::shared_ptr<const void> owner;
};

// `layers` go from the oldest to the newest.
Layer flatten(std::vector<Layer> layers) {
  // Among equal keys the newest layer's sorts first, and is kept.
  std::vector<std::pair<const Change*, std::size_t>> aged;
  for (std::size_t age = 0; age < layers.size(); ++age) {
    for (const Change& change : layers[layers.size() - 1 - age].changes) {
      aged.emplace_back(&change, age);
    }
  }
  std::ranges::sort(aged, {}, [](const auto& at) { return std::pair(at.first->key, at.second); });
  const auto flat = std::make_shared<std::pair<Overlay, std::vector<Layer>>>();
  Overlay& changes = flat->first;
  for (const auto& [change, age] : aged) {
    if (changes.empty() || changes.back().key != change->key) changes.push_back(*change);
  }
  flat->second = std::move(layers);
  return {changes, flat};
}

// Lays changes over another cursor.
class OverlayCursor final : public Cursor {
 public:
  OverlayCursor(std::unique_ptr<Cursor> base, Layer layer, Direction direction)
      : base_(std::move(base)),
        layer_(std::move(layer)),
        ascending_(direction == Direction::kAscending) {
    settle();
  }

  bool valid() const override { return on_change_ || base_->valid(); }
  std::string_view key() const override { return on_change_ ? change().key : base_->key(); }
  std::string_view value() const override { return on_change_ ? *change().value : base_->value(); }
  bool missed_cache() const override { return base_->missed_cache(); }

  void next() override {
    if (on_change_) {
      ++at_;
    } else {
      base_->next();
    }
    settle();
  }

  void seek(std::string_view key) override {
    const std::span<const Change> changes = layer_.changes;
    const auto above = std::ranges::lower_bound(changes, key, {}, &Change::key);
    at_ = static_cast<std::size_t>(ascending_ ? above - changes.begin() : changes.end() - above);
    base_->seek(key);
    settle();
  }

 private:
  const Change& change() const {
    return layer_.changes[ascending_ ? at_ : layer_.changes.size() - 1 - at_];
  }

  // Moves past erased and overwritten keys, and chooses the side that comes first.
  void settle() {
    for (on_change_ = false; at_ < layer_.changes.size(); ++at_) {
      if (base_->valid()) {
        const int order = base_->key().compare(change().key);
        if (ascending_ ? order < 0 : order > 0) return;
        if (order == 0) base_->next();
      }
      on_change_ = change().value.has_value();
      if (on_change_) return;
    }
  }

  std::unique_ptr<Cursor> base_;
  Layer layer_;
  bool ascending_;
  std::size_t at_ = 0;  // How many changes it has passed, in its direction.
  bool on_change_ = false;
};

}  // namespace

const Change* find_change(const Overlay& changes, std::string_view key) {
  const auto change = first_at_or_above(changes, key);
  return change != changes.end() && change->key == key ? &*change : nullptr;
}

std::optional<ClusterTime> Undecided::wait() const {
  if (!known_.is_set()) {
    const net::Stall stall;
    known_.wait();
  }
  if (abandoned_) {
    fail(ErrorCode::kInterruptedDueToReplStateChange,
         "This member replaced its data during the read");
  }
  return commit_time_;
}

void Undecided::decide(std::optional<ClusterTime> commit_time) {
  commit_time_ = commit_time;
  known_.set();
}

void Undecided::abandon() {
  abandoned_ = true;
  known_.set();
}

std::span<const std::shared_ptr<const Undecided>> Snapshot::undecided() const {
  if (!undecided_) return {};
  const auto prepared_at = [](const auto& transaction) { return transaction->prepared_at; };
  return {undecided_->begin(), std::ranges::upper_bound(*undecided_, time_, {}, prepared_at)};
}

// Its keys were locked when this was taken, so no version in the snapshot is newer than its own.
bool Snapshot::shows(const Undecided& transaction) const {
  const std::optional<ClusterTime> committed = transaction.wait();
  return committed && (late_commits_ || *committed <= time_);
}

bool Snapshot::has_undecided(TableId table) const {
  return std::ranges::any_of(undecided(), [table](const auto& transaction) {
    return !between(transaction->changes, table_prefix(table), table_end(table)).empty();
  });
}

const Change* Snapshot::find_unstored(std::string_view key) const {
  for (auto overlay = overlays_.rbegin(); overlay != overlays_.rend(); ++overlay) {
    if (const Change* change = find_change(**overlay, key)) return change;
  }
  for (const auto& transaction : undecided()) {
    const Change* change = find_change(transaction->changes, key);
    if (change != nullptr && shows(*transaction)) return change;
  }
  return nullptr;
}

bool Snapshot::get(std::string_view key, std::string& value) const {
  if (const Change* change = find_unstored(key)) {
    if (change->value) value = *change->value;
    return change->value.has_value();
  }
  return epoch_->database->rows().find(key, time_, value) || get_stored(key, value, nullptr);
}

bool Snapshot::has_changed(std::string_view key) const {
  std::string value;
  // The cache has only newest versions.
  if (epoch_->database->rows().find(key, time_, value)) return false;
  ClusterTime written;
  if (Snapshot(epoch_, ClusterTime::max()).get_stored(key, value, &written)) return written > time_;
  return get_stored(key, value, nullptr);
}

bool Snapshot::get_stored(std::string_view key, std::string& value, ClusterTime* written) const {
  RowCache& rows = epoch_->database->rows();
  const ClusterTime seen = std::min(time_, rows.settled_time());

  const Timestamp time(time_);
  rocksdb::ReadOptions options;
  options.timestamp = &time.slice();
  if (on_event_loop()) options.read_tier = rocksdb::kBlockCacheTier;
  rocksdb::DB& rocks = epoch_->database->rocks();
  std::string stamp;
  const auto read = [&] {
    return rocks.Get(options, key, &value, written != nullptr ? &stamp : nullptr);
  };
  rocksdb::Status status = read();
  if (status.IsIncomplete()) {
    options.read_tier = rocksdb::kReadAllTier;
    net::run_blocking([&] { status = read(); });
  }
  if (status.IsNotFound()) return false;
  require(status);
  if (written != nullptr) *written = ClusterTime::from_bits(ByteReader(stamp).get<std::uint64_t>());
  rows.offer(key, value, seen);
  return true;
}

struct Snapshot::Confines {
  std::string lower;
  std::string upper;
};

void Snapshot::confine(std::string lower, std::string upper) {
  confines_ = std::make_shared<Confines>(Confines{std::move(lower), std::move(upper)});
}

std::unique_ptr<Cursor> Snapshot::scan(std::string_view lower, std::string_view upper,
                                       Direction direction) const {
  if (confines_ && table_of(lower) == table_of(confines_->lower)) {
    lower = std::max<std::string_view>(lower, confines_->lower);
    upper = std::min<std::string_view>(upper, confines_->upper);
  }
  upper = std::max(lower, upper);
  std::vector<Layer> layers;
  for (const auto& transaction : undecided()) {
    const std::span<const Change> changes = between(transaction->changes, lower, upper);
    if (!changes.empty() && shows(*transaction)) layers.push_back({changes, transaction});
  }
  for (const auto& overlay : overlays_) {
    const std::span<const Change> changes = between(*overlay, lower, upper);
    if (!changes.empty()) layers.push_back({changes, overlay});
  }
  if (layers.size() > kMaxLayers) layers = {flatten(std::move(layers))};

  std::unique_ptr<Cursor> cursor =
      std::make_unique<StoreCursor>(epoch_, time_, lower, upper, direction);
  for (Layer& layer : layers) {
    cursor = std::make_unique<OverlayCursor>(std::move(cursor), std::move(layer), direction);
  }
  return cursor;
}

void Snapshot::require_live(TableId table) const {
  if (epoch_->database->is_dropped(table)) {
    fail(ErrorCode::kQueryPlanKilled, "The collection or index was dropped during the query");
  }
}

}  // namespace ostraca::shard
