#include "shard/index/rollup_journal.h"

#include <atomic>
#include <vector>

#include "shard/catalog/rollup_chores.h"
#include "shard/index/rollup_changes.h"
#include "shard/index/rollups.h"

namespace ostraca::shard {
namespace {

constexpr std::size_t kMinGroupsInPage = 16;
// These two bound what a read has to look through.
constexpr std::size_t kMaxPageBytes = std::size_t{128} << 10;
constexpr std::uint32_t kPages = 61;  // A prime, so that rollups in turn each come to all.

std::atomic<std::uint32_t> pages_begun = 0;

bool is_group(std::string_view key) {
  return section_of(key) == RollupSection::kGroups ||
         section_of(key) == RollupSection::kArrayGroups;
}

// Empty if it would be too large.
Buffer encode_page(const RollupChanges& changes, std::span<const std::size_t> groups) {
  Buffer page;
  Buffer tally;
  for (const std::size_t at : groups) {
    tally.clear();
    changes[at].tally.encode(tally);
    page.put_sized(changes.key(at));
    page.put_sized(tally.view());
    if (page.size() > kMaxPageBytes) return {};
  }
  return page;
}

}  // namespace

void try_journal(Writer& writer, const Namespace& collection, TableId table,
                 RollupChanges& changes) {
  // A prepared transaction's page would hold up the reads of every group.
  if (changes.size() < kMinGroupsInPage || writer.in_transaction()) return;
  std::vector<std::size_t> groups;
  for (std::size_t at = 0; at < changes.size(); ++at) {
    const std::string_view key = changes.key(at);
    if (table_of(key) == table && is_group(key) && !changes[at].tally.empty()) groups.push_back(at);
  }
  if (groups.size() < kMinGroupsInPage) return;
  const Buffer page = encode_page(changes, groups);
  if (page.empty()) return;

  std::string key;
  start_key(key, table, RollupSection::kJournal);
  append_slot(key, Slot{pages_begun++ % kPages});
  if (!writer.try_lock(key)) return;
  writer.engine().catalog().rollup_chores().add_stray(key, collection);
  if (std::string taken; writer.read(key, taken)) return;
  writer.put(key, page.view());
  for (const std::size_t at : groups) changes.cancel(at);
}

void fold_pages(Writer& writer, const Namespace& collection,
                std::span<const std::string_view> keys) {
  RollupChanges changes;
  std::string page;
  for (const std::string_view key : keys) {
    if (!writer.try_lock(key)) {
      writer.engine().catalog().rollup_chores().add_stray(key, collection);
    } else if (writer.read(key, page)) {
      read_page(page, [](std::string_view) { return true; }, changes);
      writer.erase(key);
    }
  }
  write_tallies(writer, collection, changes);
}

void read_page(std::string_view page, FunctionRef<bool(std::string_view)> wanted,
               RollupChanges& changes) {
  for (ByteReader reader(page); !reader.done();) {
    const std::string_view key = reader.get_sized();
    const std::string_view tally = reader.get_sized();
    if (section_of(key) == RollupSection::kArrayGroups || wanted(group_of_tally(key))) {
      changes.add_encoded(key, tally);
    }
  }
}

}  // namespace ostraca::shard
