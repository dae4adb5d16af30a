#include "shard/view/rollup_duties.h"

#include <algorithm>
#include <set>
#include <utility>

#include "server/fail_points.h"
#include "server/log.h"
#include "server/query/pipeline/materialization.h"
#include "shard/catalog/rollup_chores.h"
#include "shard/index/rollup_changes.h"
#include "shard/index/rollup_journal.h"
#include "shard/index/rollups.h"
#include "shard/planner/records.h"
#include "shard/replication/replica.h"

namespace ostraca::shard {
namespace {

constexpr std::size_t kBatchBytes = std::size_t{256} << 10;
constexpr std::size_t kBatchDocuments = 65'536;
constexpr std::chrono::seconds kRetryDelay{1};
// Long enough for many pages to share one folding, and too short for writers to run out of them.
constexpr std::chrono::milliseconds kTidyDelay{100};

// Writers count all that changes after the rollup gets its table. So the build adds the documents
// of that very time, and since changes commute, it locks none of them.
class Build {
 public:
  Build(Engine& engine, Namespace name, Document spec)
      : engine_(engine), name_(std::move(name)), spec_(std::move(spec)) {}

  void run() {
    engine_.replica().require_disk_room();  // Or each try would hold up transactions in vain.
    Writer writer(engine_, last_write_);
    const auto begin = [&](Rollup& rollup) { table_ = rollup.table = writer.new_table(); };
    if (!change(writer, begin)) return;
    const ReadView view = engine_.read_at(name_, last_write_.time);
    const Rollup& rollup = *find_mine(view.entry.collection.get());
    const Document natural{{"$natural", 1}};
    records_ = find_records(view.snapshot, view.entry.collection,
                            {.hint = natural, .needed = &rollup.plan->needed()});
    for (bool more = true; more;) {
      engine_.replica().require_disk_room();
      const Stamp previous_batch = last_write_;
      net::run_blocking([&] {
        RollupChanges changes;
        more = count_some(*view.entry.collection, rollup, changes);
        writer.run([&] {
          if (find_mine(writer.open(name_).collection.get()) == nullptr) {
            fail(ErrorCode::kIndexBuildAborted, "it was removed meanwhile");
          }
          write_tallies(writer, name_, changes);
        });
      });
      // Staying one batch ahead of the applier leaves room in the log for other writers.
      engine_.wait(previous_batch);
      fail_points::at_migration_phase("buildingView");
    }
    change(writer, [](Rollup& built) { built.ready = true; });
  }

 private:
  const Rollup* find_mine(const Collection* collection) const {
    if (collection == nullptr) return nullptr;
    const auto found = std::ranges::find_if(collection->rollups, [this](const Rollup& rollup) {
      return rollup.spec.bytes() == spec_.bytes() && !rollup.ready &&
             (!records_ || rollup.table == table_);
    });
    return found == collection->rollups.end() ? nullptr : &*found;
  }

  // False if the rollup is gone.
  bool change(Writer& writer, FunctionRef<void(Rollup&)> edit) const {
    bool found = false;
    writer.run([&] {
      const Collection* current = writer.open(name_).collection.get();
      const Rollup* mine = find_mine(current);
      found = mine != nullptr;
      if (!found) return;
      Collection changed = *current;
      edit(changed.rollups[static_cast<std::size_t>(mine - current->rollups.data())]);
      writer.copy_collection(std::move(changed));
    });
    return found;
  }

  // Returns whether there may be more.
  bool count_some(const Collection& collection, const Rollup& rollup, RollupChanges& changes) {
    for (std::size_t counted = 0; counted < kBatchDocuments && changes.byte_size() < kBatchBytes;
         ++counted) {
      if (unread_.empty()) unread_ = records_->next();
      if (unread_.empty()) return false;
      changes.stage(collection, rollup, unread_[0].id, unread_[0].document, Passage::kEnters);
      changes.commit();
      unread_ = unread_.subspan(1);
    }
    return true;
  }

  Engine& engine_;
  const Namespace name_;
  const Document spec_;
  Stamp last_write_;
  TableId table_{};
  std::optional<RecordStream> records_;
  std::span<const Record> unread_;
};

void try_build(Engine& engine, const Namespace& name, const Document& spec) {
  try {
    return Build(engine, name, spec).run();
  } catch (const Error& error) {
    net::check_interrupt();
    log::info("The build of a materialized view on {} has stopped: {}", name.full(), error.what());
  }
  net::sleep_for(kRetryDelay);
}

void start_over(Writer& writer, Collection collection, TableId table) {
  Rollup& rollup = *std::ranges::find(collection.rollups, table, &Rollup::table);
  if (std::exchange(rollup.ready, false)) writer.copy_collection(std::move(collection));
}

void gather_all(Engine& engine, const RollupChores::Rows& strays) {
  struct Scattered {
    const Namespace* collection;
    std::vector<std::string_view> slots;
  };
  std::vector<Scattered> tallies;
  for (const auto& [key, collection] : strays) {
    if (tallies.empty() || without_slot(tallies.back().slots.front()) != without_slot(key)) {
      tallies.push_back({&collection});
    }
    tallies.back().slots.push_back(key);
  }
  Stamp last_write;
  Writer writer(engine, last_write);
  writer.run(tallies.size(), [&](std::size_t at) {
    const auto& [name, slots] = tallies[at];
    const auto& collection = writer.open(*name).collection;
    if (!collection) return;
    const TableId table = table_of(slots[0]);
    if (std::ranges::count(collection->rollups, table, &Rollup::table) == 0) return;
    switch (section_of(slots[0])) {
      case RollupSection::kSpoiled: return start_over(writer, *collection, table);
      case RollupSection::kJournal: return fold_pages(writer, *name, slots);
      default: return gather_strays(writer, *name, slots);
    }
  });
}

}  // namespace

void build_rollups(Engine& engine) {
  net::Event& has_unbuilt = engine.catalog().rollup_chores().has_unbuilt;
  std::set<std::pair<Namespace, std::string>> running;  // Only this loop's fibers use it.
  net::TaskGroup builds;
  for (;; has_unbuilt.take()) {
    for (const CatalogEntry& entry : engine.catalog().list()) {
      const Namespace& name = entry.collection->name;
      for (const Rollup& rollup : entry.collection->rollups) {
        if (rollup.ready) continue;
        const auto [claim, is_new] = running.emplace(name, rollup.spec.bytes());
        if (!is_new) continue;
        builds.spawn(*net::Loop::current(), [&, claim, spec = rollup.spec] {
          try_build(engine, claim->first, spec);
          running.erase(claim);
          has_unbuilt.set();
        });
      }
    }
  }
}

void tidy_rollups(Engine& engine) {
  RollupChores& chores = engine.catalog().rollup_chores();
  while (true) {
    chores.has_strays.take();
    net::sleep_for(kTidyDelay);
    try {
      net::run_blocking([&] { gather_all(engine, chores.take_strays()); });
    } catch (const Error& error) {
      // Writes are refused during a step-down, which may yet fail.
      if (error.code() != ErrorCode::kNotWritablePrimary) throw;
    }
  }
}

void await_rollups(Engine& engine, const Namespace& name) {
  for (CatalogEntry entry = engine.catalog().find(name);
       entry.collection && !std::ranges::all_of(entry.collection->rollups, &Rollup::ready);
       entry = engine.catalog().find(name)) {
    engine.wait_for_catalog_change(name, entry.changed_at);
  }
}

}  // namespace ostraca::shard
