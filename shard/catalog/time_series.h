#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>

#include "shard/catalog/collection.h"

namespace ostraca::shard {

// What follows from the definition of a time-series collection. Immutable.
//
// The measurements that have the same meta value, to the byte, are a *series*. The collection's
// own table holds buckets. Its first index is no _id index, and is never shown: that table is the
// *directory*, which has a document {<meta field>: value} for each series.
struct TimeSeries {
  // Null for any other collection.
  static std::shared_ptr<const TimeSeries> of(const Collection& collection);

  bool is_meta(std::string_view dotted_path) const {
    return !meta_field.empty() && query::is_within(dotted_path, meta_field);
  }

  Value meta_of(DocumentView document) const {
    return meta_field.empty() ? Value() : document[meta_field];
  }

  std::string time_field;
  std::string meta_field;  // Empty if there is none.
  // A measurement outlasts its expiry by no more than this.
  std::int64_t span_seconds = 0;
  std::optional<std::int64_t> expire_after_seconds;
  // The directory as the planner reads it. Each index of the collection that starts with meta
  // fields is here with only those, and has an entry for each series. The rest of an index is
  // served by the buckets' order and summaries.
  Collection directory;
};

}  // namespace ostraca::shard
