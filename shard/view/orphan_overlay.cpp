#include "shard/view/orphan_overlay.h"

#include <algorithm>

#include "server/net/task.h"
#include "shard/index/rollup_changes.h"
#include "shard/index/spec.h"
#include "shard/planner/key_ranges.h"

namespace ostraca::shard {
namespace {

// A change takes about this many times its row in memory, with the row that is made of it.
constexpr std::size_t kMemoryPerRowByte = 3;

std::shared_ptr<const Overlay> overlay_of(const RollupChanges& changes) {
  const auto owner = std::make_shared<std::pair<Overlay, Arena>>();
  auto& [rows, bytes] = *owner;
  std::string key;
  Buffer value;
  for (std::size_t at = 0; at < changes.size(); ++at) {
    append_slot(key = changes.key(at), Slot::kUnstored);
    value.clear();
    changes[at].tally.encode(value);
    rows.push_back({bytes.copy_bytes(key), bytes.copy_bytes(value.view())});
  }
  std::ranges::sort(rows, {}, &Change::key);
  return {owner, &rows};
}

std::optional<OrphanOverlay> gather(const ReadView& view, const Rollup& rollup,
                                    const cluster::KeyRanges& groups, std::size_t budget_bytes) {
  const Collection& collection = *view.entry.collection;
  const Index* index = find_shard_key_index(collection, view.entry.placement->key->pattern());
  if (index == nullptr) return std::nullopt;
  cluster::KeyRanges foreign = cluster::KeyRanges::all();
  foreign.subtract(view.entry.placement->owned);
  OrphanOverlay overlay;
  RollupChanges changes;
  const auto fits = [&] { return changes.byte_size() * kMemoryPerRowByte <= budget_bytes; };
  search_key_ranges(view, *index, foreign, [&](RecordStream records) {
    for (auto batch = records.next(); !batch.empty(); batch = records.next()) {
      for (const Record& orphan : batch) {
        if (!fits()) return;
        changes.stage(collection, rollup, orphan.id, orphan.document, Passage::kLeaves);
        changes.commit_only([&groups](std::string_view key) { return groups.contains(key); });
      }
      overlay.documents += std::ssize(batch);
    }
  });
  if (!fits()) return std::nullopt;
  overlay.rows = overlay_of(changes);
  return overlay;
}

}  // namespace

std::optional<OrphanOverlay> overlay_orphans(const ReadView& view, const Rollup& rollup,
                                             const cluster::KeyRanges& groups,
                                             std::size_t budget_bytes) {
  std::optional<OrphanOverlay> overlay;
  net::run_blocking([&] { overlay = gather(view, rollup, groups, budget_bytes); });
  return overlay;
}

}  // namespace ostraca::shard
