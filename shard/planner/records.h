#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "server/query/match/filter.h"
#include "server/query/source.h"
#include "shard/catalog/collection.h"
#include "shard/planner/ownership.h"
#include "shard/storage/snapshot.h"

// Finding records with their ids, for writes and migration, on the same plans as queries.
namespace ostraca::shard {

class ScanRunner;

struct Record {
  RecordId id{};
  DocumentView document;
};

struct RecordSearch {
  query::Filter filter;
  const query::SortPattern* sort = nullptr;  // Must outlive the stream. Null allows any order.
  Value hint;                                // As the command gave it, or missing.
  Ownership ownership;
  std::optional<std::int64_t> limit;  // Positive.
  const Collator* collator = nullptr;

  // The rest are as in query::ScanRequest.
  const query::NeededFields* needed = nullptr;  // Null for whole documents.
  DocumentView min;
  DocumentView max;
  std::span<const std::string_view> distinct_paths;
  query::MetadataSet metadata = 0;

  // For find_records(): a long array may come empty unless the sort or the ownership reads it.
  bool omits_long_arrays = false;

  bool has_key_range() const { return !min.empty() || !max.empty(); }
};

// Gives each record once. One task at a time uses it; after it throws, only destroy it.
class RecordStream {
 public:
  explicit RecordStream(std::unique_ptr<ScanRunner> runner);
  RecordStream(RecordStream&&) noexcept;
  RecordStream& operator=(RecordStream&&) noexcept;
  ~RecordStream();

  // The next records, at most `wanted`, which last until the next call; none only at the end.
  // It may suspend. Throws Error(QueryPlanKilled) if the collection or the index has been dropped.
  std::span<const Record> next(std::size_t wanted = query::Batch::kMaxRows);

  query::Examined examined() const;
  void explain(Builder& out) const;  // Adds the fields of the plan tree's root.

 private:
  std::unique_ptr<ScanRunner> runner_;
  std::vector<Record> records_;
  Arena arena_;
};

// The definition must be that of the snapshot's time; the stream keeps both alive.
// Throws Error(BadValue) for a hint that names no index.
RecordStream find_records(const Snapshot& snapshot, std::shared_ptr<const Collection> collection,
                          const RecordSearch& search);

// The records whose encoded shard keys are in [min, max), in that order. `index` is the
// collection's, from find_shard_key_index().
RecordStream find_records_in_range(const Snapshot& snapshot,
                                   std::shared_ptr<const Collection> collection, const Index& index,
                                   std::string_view min, std::string_view max);

}  // namespace ostraca::shard
