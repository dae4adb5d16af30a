#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "server/query/pipeline/group_table.h"
#include "shard/planner/series_scan.h"

namespace ostraca::shard {

// Gives the measurements of buckets to a $group a run at a time, as columns or their summaries.
// That takes a key made of meta fields and a $dateTrunc of the time, and inputs that are plain
// fields or depend only on the series.
class SeriesGroups {
 public:
  // Null if the group is of another kind.
  static std::unique_ptr<SeriesGroups> of(std::shared_ptr<const query::GroupSpec> spec,
                                          const SeriesQuery& query);

  void add(BucketScan& buckets, query::GroupTable& table);  // The bucket that the scan is at.

 private:
  // Of a part of the key, or of an accumulator.
  struct Input {
    const query::Expression* expression = nullptr;
    bool is_time_bin = false;
    std::optional<query::FieldPath> field;
    Value value;          // For the series or the bin in hand, unless it is a field.
    Bucket::Place place;  // In the bucket in hand, if it is.
  };

  void enter_series(const BucketScan& buckets);
  void add_rows(query::GroupTable& table);
  void enter_bin(std::int64_t time);
  bool is_in_bin(std::int64_t time);
  DocumentView at_time(std::int64_t time);
  std::size_t end_of_bin(std::size_t begin);
  void add_run(query::Accumulator& state, const Input& input, std::size_t begin, std::size_t end);
  std::optional<query::NumberRun> summarize(const Column& column, std::size_t begin,
                                            std::size_t end);

  std::shared_ptr<const query::GroupSpec> spec_;
  std::string_view time_field_;
  std::vector<Input> key_;
  std::vector<Input> inputs_;
  bool has_time_bins_ = false;

  std::optional<SeriesId> series_;
  BucketSelection* selection_ = nullptr;
  std::vector<Value> key_values_;
  std::size_t longest_run_ = 1;
  Arena series_arena_;
  Arena scratch_;
  Builder timed_;
  Column gathered_;
};

// How much of each series a $group needs, if its key is the same for a whole series and it only
// picks the earliest or latest measurements.
std::optional<SeriesReach> reach_of_group(const query::GroupSpec& spec, const SeriesQuery& query);

}  // namespace ostraca::shard
