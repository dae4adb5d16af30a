#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "proto/document.h"

// What a router's dashboard asks of the config servers and the shards. Each may be repeated. The
// replies are passed on to the browser nearly as they are, so times are milliseconds since 1970 and
// keys and bounds are text.
namespace ostraca::cluster {

// To the config primary. The reply:
//   shards:   [{_id, host, draining, tags}]
//   routers:  [{_id, address}], those that have reported lately
//   balancer: "on", "off", "outside its window" or "misconfigured"
//   chunks, collections, databases: counts
//   changes:  [{kind, ns, time, from, to, min, max, key, reason, committed}], under way
//   finished: the same with an errmsg if it failed, for the last few moves of data, newest first
struct SurveyCluster {
  static constexpr std::string_view kName = "_surveyCluster";

  static Document encode();
};

// One page of collections, by name. The reply is {total, collections}, where `total` counts the
// matching ones on all pages.
//
// The config primary lists the tracked ones, each as a MapChunks reply without bounds, and adds
// the shards as SurveyCluster does. A shard's
// primary lists all that it holds, as {ns, documents, bytes}, and counts only the untracked ones.
struct SurveyCollections {
  static constexpr std::string_view kName = "_surveyCollections";
  static constexpr std::int64_t kPageSize = 10;

  bool matches(std::string_view ns) const;

  Document encode() const;
  static SurveyCollections decode(DocumentView command);

  std::string search;  // Part of the name, in any letter case.
  std::string after;   // The page has the names above this one.
  bool tracked_only = false;
};

// To the config primary: a run of a collection's chunks, in the order of their keys, in a bounded
// number of cells of nearly equal numbers of chunks. The reply:
//   ns, key, unsplittable, chunks, jumbo
//   owners: [{shard, chunks}], of the whole collection
//   starts: the position of each cell's first chunk, and then the end of the last
//   cells:  for each, a position in `owners` and how many chunks it has there, and so on in turn
//   bounds: the key at each of `starts`
struct MapChunks {
  static constexpr std::string_view kName = "_mapChunks";

  Document encode() const;
  static MapChunks decode(DocumentView command);

  std::string ns;
  std::int64_t first = 0;  // If no chunk is at these positions any more, all are mapped.
  std::int64_t end = INT32_MAX;
};

}  // namespace ostraca::cluster
