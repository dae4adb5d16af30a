#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "server/query/pipeline/materialization.h"
#include "shard/index/rollup_rows.h"
#include "shard/storage/snapshot.h"

namespace ostraca::shard {

// Reads one rollup's tallies, each with its slots added up.
class RollupReader {
 public:
  // Those in a range of keys that count anything.
  class Walk {
   public:
    Walk(RollupReader& reader, std::string_view lower, std::string_view upper,
         Direction direction = Direction::kAscending);

    bool next();  // Moves to the first, too.
    const std::string& key() const { return key_; }
    const Tally& tally() const { return tally_; }

   private:
    RollupReader& reader_;
    std::unique_ptr<Cursor> cursor_;
    std::string key_;
    Tally tally_;
  };

  RollupReader(Snapshot snapshot, TableId table, bool has_positions)
      : snapshot_(std::move(snapshot)), table_(table), has_positions_(has_positions) {}

  std::string start_of(RollupSection section) const;
  // kUncounted or kSpoiled if such a tally says that the groups are incomplete, or else nothing.
  std::optional<RollupSection> find_gap();
  // Visits the n entries of a group that decide an output, or up to twice as many, each with its
  // sort key. They ascend, so an accumulator breaks ties among them as it does in a scan.
  void visit_deciding(query::Materialization::Use use, std::string_view group, std::int64_t n,
                      FunctionRef<void(Value, std::string_view)> visit);

  void require_live() const { snapshot_.require_live(table_); }
  std::int64_t keys_examined() const { return keys_examined_; }

 private:
  std::string nth_from_end(const std::string& lower, std::string_view upper, std::int64_t n);

  Snapshot snapshot_;
  TableId table_;
  bool has_positions_;
  std::int64_t keys_examined_ = 0;
};

}  // namespace ostraca::shard
