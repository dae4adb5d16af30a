#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "server/query/sum.h"
#include "shard/storage/keys.h"

// A rollup's table holds tallies. Each document adds to some, and takes exactly that out again when
// it leaves, so changes commute. After the table and the section, the key of a tally is:
//
//   kUncounted     nothing. It counts the documents that the stages fail on, or that give too much.
//   kSpoiled       nothing. It counts the writes that had no room for their changes.
//   kGroups        the group's key, and a hash of its _id, since equal ones may be spelled apart.
//   kArrayGroups   the same where a part of the key is an array, which filters see otherwise.
//   kEntries       the order's number, the group's key, the sort key, the record id, under $unwind
//                  the row's position in its document, and a hash of the value.
//   kJournal       nothing. Its slots hold no tallies: see rollup_journal.h.
//
// A tally is the sum of its *slots*: rows whose keys add a number to its own. A writer changes the
// first slot that it can lock at once, and a transaction the first that is also unchanged since its
// snapshot. So none waits or conflicts, and a key's versions ascend as those of any locked key do.
namespace ostraca::shard {

enum class RollupSection : char { kUncounted, kSpoiled, kGroups, kArrayGroups, kEntries, kJournal };
enum class Slot : std::uint32_t { kFirst = 0, kUnstored = UINT32_MAX };

struct Tally {
  struct Total {
    query::Sum sum;
    std::int64_t terms = 0;
  };

  std::int64_t count = 0;
  std::string spelling;  // Of the group's _id or the entry's value, for read_spelling().
  // Only for a group:
  std::uint64_t first_record = UINT64_MAX;  // The lowest that has been added.
  std::vector<Total> totals;

  bool empty() const;
  void encode(Buffer& out) const;
  void add_encoded(std::string_view encoded);
};

// A value's type and bytes.
void append_spelling(std::string& out, Value value);
Value read_spelling(std::string_view spelling);

// These append the parts of keys.
void start_key(std::string& key, TableId table, RollupSection section);
void start_entry_key(std::string& key, TableId table, std::size_t order, std::string_view group);
void end_group_key(std::string& key, std::string_view spelling);
void append_position(std::string& key, std::uint32_t position);
void end_entry_key(std::string& key, std::string_view spelling);
void append_slot(std::string& key, Slot slot);

// And these take them apart.
inline RollupSection section_of(std::string_view key) {
  return static_cast<RollupSection>(key[kTablePrefixSize]);
}
std::string_view without_slot(std::string_view row_key);
std::string_view group_of_tally(std::string_view tally_key);
std::string_view through_sort_key(std::string_view entry_key, bool has_position);

}  // namespace ostraca::shard
