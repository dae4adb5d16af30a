#pragma once

#include <string>
#include <vector>

#include "server/query/key_table.h"
#include "shard/bucket/measurements.h"
#include "shard/index/documents.h"

namespace ostraca::shard {

// Gathers one step's new measurements by series, and writes each series' as fresh buckets. A step
// adds documents or buckets, and not both.
class Appender {
 public:
  // The entry is the step's, and has a time-series collection.
  Appender(Writer& writer, const CatalogEntry& entry);

  // The document must last until finish(). Throws Error(BadValue) if it has no time.
  void add(DocumentView document);
  // The meta value must last likewise. The bucket may keep its kind if its series is new, or is
  // `continued`: one whose head the caller will write, and that has no later sealed bucket or tail.
  void add(Value meta, PackedBucket bucket, std::optional<SeriesId> continued);
  // Change streams hear of a client's inserts.
  void finish(Origin origin);

 private:
  struct Addition {
    Value meta;
    Measurements rows;
    std::string name;
    std::vector<PackedBucket> buckets;
    std::optional<SeriesId> continued;
  };

  Addition& addition_for(Value meta);
  void write(Addition& addition, Origin origin);
  std::optional<SeriesId> claim(const std::string& name);
  SeriesId create(const Addition& addition);

  Writer& writer_;
  const CatalogEntry& entry_;
  const Collection& collection_;
  const TimeSeries& definition_;
  query::KeyTable metas_;
  std::vector<Addition> additions_;  // By their numbers there.
  std::string scratch_;
};

// Writes a series' head as a new edition. The caller holds its lock.
void put_head(Writer& writer, const Collection& collection, Series series);

}  // namespace ostraca::shard
