#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "deploy/advise/sample.h"

// What the advisor has learnt of a database. The rules read nothing else.
namespace ostraca::deploy::advise {

// What the profiler says that some work cost.
struct Effort {
  // A shard's entry is a share of a run, and a getMore is none.
  double runs = 0;
  double examined = 0;  // Documents or index keys, whichever are more.
  double returned = 0;
  double matched = 0;  // An estimate, where one is needed.
  double millis = 0;

  Effort& operator+=(const Effort& other);
  std::int64_t whole_runs() const;
  double examined_per_run() const;
};

// One profiled read, or one statement of a write.
struct Request {
  Document filter;
  Document sort;
  Document pipeline;  // The array of an aggregate; the two above are then from its first stages.
  Document collation;
  Document update;         // The operators of an update.
  bool is_update = false;  // Of any kind.
  bool is_upsert = false;
  bool is_hinted = false;
  bool has_variables = false;
  bool summarizes = false;  // It counts or groups.
  bool is_join = false;     // It stands for the search that another collection's $lookup makes.

  Effort effort;
  bool scanned = false;  // The whole collection.
  bool sorted = false;   // In memory.
  Date time;
};

struct Index {
  Document spec;
  std::int64_t bytes = 0;
  struct Usage {
    std::int64_t operations = 0;
    Date since;
  };
  std::optional<Usage> usage;

  std::string_view name() const { return spec["name"].bytes(); }
  DocumentView key() const { return spec["key"].as_document(); }
  bool is(std::string_view option) const { return spec[option].truthy(); }
  bool is_unique() const { return is("unique") || is("clustered") || name() == "_id_"; }
  // Whether every document has an entry.
  bool is_complete() const { return !is("sparse") && !is("partialFilterExpression"); }
  // Whether each field is ascending or descending.
  bool is_ordered() const;
};

struct Sharding {
  Document key;
  std::int64_t shards = 0;   // That have a part of the collection.
  Document characteristics;  // From analyzeShardKey; empty if that failed.
  // Of the sampled documents' keys and the times in their ids, if those are all ObjectIds.
  std::optional<double> age_correlation;
};

struct Collection {
  std::string name;
  Document options;
  std::int64_t documents = 0;
  std::int64_t bytes = 0;
  std::vector<Index> indexes;
  Sample sample;
  std::optional<Sharding> sharding;
  std::vector<Request> requests;  // The newest first.

  bool is_time_series() const { return options.has("timeseries"); }
};

struct Database {
  std::string name;
  bool is_ostraca = false;
  Date now;  // By the server's clock.
  std::map<std::string, Collection, std::less<>> collections;
  std::map<std::string, Document, std::less<>> views;  // Their options.

  const Collection* find(std::string_view collection) const;
};

// Something that could not be examined.
struct Gap {
  std::string database;
  std::string collection;  // Empty if it is about the whole database.
  std::string what;
  std::string why;
  std::string command;  // What would close it, if a command can.
};

}  // namespace ostraca::deploy::advise
