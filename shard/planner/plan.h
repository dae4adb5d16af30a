#pragma once

#include <functional>
#include <vector>

#include "server/query/match/intervals.h"
#include "shard/planner/records.h"

namespace ostraca::shard {

class Scan;
struct ScanContext;

struct IndexAccess {
  const Index* index = nullptr;
  // For the leading fields, up to the last that has bounds. A hashed field's are of its hashes.
  std::vector<query::IntervalSet> bounds;
  Direction direction = Direction::kAscending;
  // Holds `index` if that is a wildcard index as it looks to the queries of one path.
  std::shared_ptr<const Index> view;
  std::optional<query::Interval::KeyRange> key_range;  // In place of `bounds`, for min and max.

  // A bit for each field that is read back from the keys. Empty if they lack something needed.
  std::optional<std::uint32_t> decoded_fields;
  query::Filter key_filter;         // A part of the residual that spares some fetches.
  std::size_t distinct_fields = 0;  // Only the first entry is needed of those that share so many.

  bool is_point(std::size_t field) const {
    return field < bounds.size() && bounds[field].is_point();
  }
  bool is_one_key() const;  // Every field of the index is bound to one value.
};

// A way to find the records of a search. It refers to the collection and to the filter's bytes.
struct Plan {
  enum class Kind : std::uint8_t { kNothing, kId, kCollection, kIndexes, kCustom };

  Kind kind = Kind::kCollection;
  Value id;                          // For kId.
  std::vector<IndexAccess> indexes;  // For kIndexes: one, or several to unite.
  // For kCustom: makes a stage that gives each record once, with its document, and applies no
  // `residual`. It may be called more than once.
  std::function<std::unique_ptr<Scan>(ScanContext&)> start;
  Direction direction = Direction::kAscending;  // For kCollection.
  query::Filter residual;                       // What the records that it finds must still pass.
  bool sorted = false;  // They come in the order asked for, as they always do if none was.
  const query::SortPattern* merge_order = nullptr;  // Set if each of several `indexes` has it.
  bool checks_ownership = false;                    // For kCustom: its stage does.
  bool covered = false;  // The decoded fields are all that is needed of a document.
  query::MetadataSet metadata = 0;

  bool skips_repeats() const { return indexes.size() == 1 && indexes[0].distinct_fields != 0; }
};

// Drivers send an empty document for none.
bool has_hint(Value hint);

// The plans worth trying, the most promising first; at least one. Reads no data.
// Those that another is plainly better than are added to `rejected`, if that is not null.
std::vector<Plan> candidate_plans(const Collection& collection, const RecordSearch& search,
                                  std::vector<Plan>* rejected);

// The plan to run: the only candidate, or the winner of a short trial.
Plan choose_plan(const Snapshot& snapshot, const Collection& collection, const RecordSearch& search,
                 std::vector<Plan>* rejected = nullptr);

}  // namespace ostraca::shard
