#pragma once

#include <span>
#include <string>
#include <vector>

#include "server/query/key_table.h"
#include "shard/catalog/collection.h"
#include "shard/index/rollup_rows.h"

namespace ostraca::shard {

// The most that one document may add to one rollup. One that would add more stays uncounted.
inline constexpr std::size_t kMaxContributionBytes = std::size_t{4} << 20;

enum class Passage : std::uint8_t {
  kLeaves,
  kEnters,
  kIsNew,  // It enters under a record id that has never been used.
};

// What some documents, by entering or leaving, do to the tallies of rollups. For one task at a
// time.
class RollupChanges {
 public:
  struct Change {
    Tally tally;
    bool is_new = false;  // No slot of it is stored, and no other writer can come to it.
  };

  // No document's contents make this throw.
  void stage(const Collection& collection, const Rollup& rollup, const RecordId& id,
             DocumentView document, Passage passage);
  // Each deals with all that is staged. `wanted` picks groups by their keys.
  void commit();
  void commit_only(FunctionRef<bool(std::string_view)> wanted);
  void discard();
  // Replaces it by a mark on each of its rollups, which are not read until they are built again.
  void spoil();

  // These two act on what is committed.
  void add_encoded(std::string_view key, std::string_view tally);
  void cancel(std::size_t at) { changes_[at].tally = {}; }

  std::size_t byte_size() const { return committed_bytes_ + staged_bytes_; }  // As rows, about.
  // Those that are committed, each tally once.
  std::size_t size() const { return changes_.size(); }
  std::string_view key(std::size_t at) const { return keys_.key(at); }
  const Change& operator[](std::size_t at) const { return changes_[at]; }

 private:
  struct Subject;
  struct Staged {
    std::string_view key;
    std::string_view spelling;
    std::string_view group;  // Empty if no filter on the group's key can rule it out.
    Passage passage;
    std::uint64_t record = UINT64_MAX;
    std::size_t first_term = 0;
    std::size_t terms = 0;
  };

  void stage_row(Subject& subject, DocumentView row);
  void stage_group(const Subject& subject, DocumentView row);
  void stage_entry(const Subject& subject, std::size_t order, DocumentView row);
  Staged& push(std::string_view group, Passage passage);
  void push_mark(TableId table, RollupSection section, Passage passage);
  void commit(const Staged& staged);

  query::KeyTable keys_;
  std::vector<Change> changes_;
  std::size_t committed_bytes_ = 0;

  std::vector<Staged> staged_;
  std::vector<Value> terms_;
  Arena staged_arena_;
  std::size_t staged_bytes_ = 0;

  // Of the row at hand.
  std::vector<Value> parts_;
  std::string group_;
  std::string_view filterable_group_;
  std::string key_;
  std::string spelling_;
  Builder id_;
  Arena scratch_;
};

}  // namespace ostraca::shard
