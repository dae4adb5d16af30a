#include "shard/migration/orphans.h"

#include "server/fail_points.h"
#include "server/log.h"
#include "shard/bucket/series_writer.h"
#include "shard/catalog/owning.h"
#include "shard/index/documents.h"
#include "shard/migration/range_search.h"
#include "shard/planner/records.h"

namespace ostraca::shard {
namespace {

constexpr std::size_t kBatchRecords = 512;
constexpr std::chrono::seconds kRetryDelay{5};

bool needs_cleaning(const CatalogEntry& entry) {
  return entry.collection && entry.sharded() && entry.placement->has_orphans &&
         !entry.placement->receiving;
}

// One pass over the ranges that a collection did not own at one time.
class Sweep {
 public:
  Sweep(Engine& engine, Stamp& last_write, const Namespace& name)
      : engine_(engine), last_write_(last_write), name_(name), view_(engine.read(name)) {}

  void run() {
    if (!needs_cleaning(view_.entry)) return;
    cluster::KeyRanges foreign = cluster::KeyRanges::all();
    foreign.subtract(view_.entry.placement->owned);
    Writer writer(engine_, last_write_);
    search_ranges(view_, name_, foreign, [&](RecordStream records) { sweep(writer, records); });
    writer.run([&] {
      const CatalogEntry& entry = writer.open(name_);
      // A later version may have given away a range that this pass has not seen.
      if (!applies_to(entry) || entry.placement->version != view_.entry.placement->version) return;
      Placement placement = *entry.placement;
      placement.has_orphans = false;
      writer.set_placement(name_, std::move(placement));
    });
  }

 private:
  bool applies_to(const CatalogEntry& entry) const {
    return needs_cleaning(entry) && entry.collection->table == view_.entry.collection->table;
  }

  void sweep(Writer& writer, RecordStream& records) {
    const auto open = [&]() -> const CatalogEntry& { return writer.open(name_); };
    SeriesBatch measurements{writer, open};
    for (auto batch = records.next(kBatchRecords); !batch.empty();
         batch = records.next(kBatchRecords)) {
      const Stamp previous_batch = last_write_;
      if (view_.entry.collection->series) {
        erase_measurements(measurements, batch);
      } else {
        writer.run(batch.size(), [&](std::size_t i) { erase_if_orphan(writer, batch[i].id); });
      }
      engine_.wait(previous_batch);
      fail_points::at_migration_phase("cleaning");
    }
  }

  void erase_measurements(SeriesBatch& measurements, std::span<const Record> batch) {
    measurements.run(batch.size(), [&](SeriesWriter& series, std::size_t i) {
      if (!applies_to(series.entry()) || is_owned(series.entry(), batch[i].document)) return;
      if (series.find(batch[i].document)) series.erase_found();
    });
  }

  void erase_if_orphan(Writer& writer, const RecordId& id) {
    const CatalogEntry& entry = writer.open(name_);
    if (!applies_to(entry)) return;
    const std::optional<DocumentView> locked = lock_record(writer, *entry.collection, id, value_);
    if (!locked) return;
    const DocumentView document = *locked;
    if (is_owned(entry, document)) return;
    erase_document(writer, name_, id, document);
  }

  Engine& engine_;
  Stamp& last_write_;
  const Namespace& name_;
  const ReadView view_;
  std::string value_;
};

}  // namespace

void OrphanCleaner::clean(const Namespace& name, Stamp& last_write) {
  while (needs_cleaning(engine_.read(name).entry)) {
    const std::lock_guard lock(cleaning_);
    try {
      net::run_blocking([&] { Sweep(engine_, last_write, name).run(); });
    } catch (const Error& error) {
      // The collection or its index was dropped, or the pass outlasted its snapshot.
      const bool overtaken =
          error.code() == ErrorCode::kQueryPlanKilled || error.code() == ErrorCode::kSnapshotTooOld;
      if (!overtaken) throw;
    }
  }
}

bool OrphanCleaner::clean_all() {
  bool succeeded = true;
  for (const CatalogEntry& entry : engine_.catalog().list()) {
    if (!needs_cleaning(entry)) continue;
    const Namespace& name = entry.collection->name;
    try {
      Stamp last_write;
      clean(name, last_write);
    } catch (const Error& error) {
      net::check_interrupt();
      log::warning("Could not delete the orphans of {}: {}", name.full(), error.what());
      succeeded = false;
    }
  }
  return succeeded;
}

void OrphanCleaner::run() {
  while (true) wanted_.take(clean_all() ? net::kNever : net::Clock::now() + kRetryDelay);
}

}  // namespace ostraca::shard
