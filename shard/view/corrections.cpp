#include "shard/view/corrections.h"

#include <algorithm>

#include "server/net/task.h"
#include "shard/catalog/rollup_chores.h"
#include "shard/index/rollup_journal.h"
#include "shard/index/spec.h"
#include "shard/planner/key_ranges.h"

namespace ostraca::shard {
namespace {

// A change takes about this many times its row in memory, with the row that is made of it.
constexpr std::size_t kMemoryPerRowByte = 3;

}  // namespace

void Corrections::add_journal(RollupChores& chores) {
  std::string start;
  start_key(start, rollup_.table, RollupSection::kJournal);
  const auto wanted = [this](std::string_view group) { return groups_.contains(group); };
  for (const auto page = view_.snapshot.scan(start, table_end(rollup_.table)); page->valid();
       page->next()) {
    read_page(page->value(), wanted, changes_);
    chores.add_stray(page->key(), view_.entry.collection->name);
    net::cooperate();
  }
}

bool Corrections::subtract_orphans(std::size_t budget_bytes) {
  const Collection& collection = *view_.entry.collection;
  const Index* index = find_shard_key_index(collection, view_.entry.placement->key->pattern());
  if (index == nullptr) return false;
  cluster::KeyRanges foreign = cluster::KeyRanges::all();
  foreign.subtract(view_.entry.placement->owned);
  const auto fits = [&] { return changes_.byte_size() * kMemoryPerRowByte <= budget_bytes; };
  const auto subtract = [&](RecordStream records) {
    for (auto batch = records.next(); !batch.empty(); batch = records.next()) {
      for (const Record& orphan : batch) {
        if (!fits()) return;
        changes_.stage(collection, rollup_, orphan.id, orphan.document, Passage::kLeaves);
        changes_.commit_only([this](std::string_view group) { return groups_.contains(group); });
      }
      orphans_ += std::ssize(batch);
    }
  };
  net::run_blocking([&] { search_key_ranges(view_, *index, foreign, subtract); });
  return fits();
}

Snapshot Corrections::corrected() const {
  Snapshot snapshot = view_.snapshot;
  if (changes_.size() == 0) return snapshot;
  const auto owner = std::make_shared<std::pair<Overlay, Arena>>();
  auto& [rows, bytes] = *owner;
  std::string key;
  Buffer value;
  for (std::size_t at = 0; at < changes_.size(); ++at) {
    append_slot(key = changes_.key(at), Slot::kUnstored);
    value.clear();
    changes_[at].tally.encode(value);
    rows.push_back({bytes.copy_bytes(key), bytes.copy_bytes(value.view())});
    net::cooperate();
  }
  std::ranges::sort(rows, {}, &Change::key);
  snapshot.add_overlay({owner, &rows});
  return snapshot;
}

}  // namespace ostraca::shard
