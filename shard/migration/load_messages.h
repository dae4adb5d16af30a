#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "proto/document.h"
#include "proto/namespace.h"
#include "server/cluster/key_ranges.h"

// What the balancer asks of shards. They follow the rules of messages.h, and may be repeated.
namespace ostraca::shard {

// One shard's part of a sharded collection.
struct CollectionLoad {
  Namespace ns;
  ClusterTime version;     // Of the placement.
  std::int64_t bytes = 0;  // Of the documents that it owns.
  // Reads by the whole shard key, and documents updated or deleted, in a second. With it comes a
  // sample of their keys, as bounds, oldest first.
  std::int64_t heat = 0;
  std::vector<Document> touched;
};

struct ReportLoad {
  static constexpr std::string_view kName = "_reportLoad";

  struct Reply {
    std::vector<CollectionLoad> collections;

    Document encode() const;
    static Reply decode(DocumentView reply);
  };

  // The size of this one. Otherwise, of all but the tiny ones, with the heat since the last report.
  std::optional<Namespace> ns;

  Document encode() const;
  static ReportLoad decode(DocumentView command);
};

// Takes whole keys from one end of a range while they fit a size; the first key, even if not.
struct MeasureRange {
  static constexpr std::string_view kName = "_measureRange";

  struct Reply {
    Document bound;  // Between what was taken and the rest. Empty if all was taken.
    std::int64_t bytes = 0;

    Document encode() const;
    static Reply decode(DocumentView reply);
  };

  Namespace ns;
  cluster::KeyRange range;
  std::int64_t max_bytes = 0;
  bool from_top = false;

  Document encode() const;
  static MeasureRange decode(DocumentView command);
};

// Asks whether a prepared transaction still needs that shard, as its coordinator.
struct AwaitsShard {
  static constexpr std::string_view kName = "_awaitsShard";

  struct Reply {
    bool awaits = false;

    Document encode() const;
    static Reply decode(DocumentView reply);
  };

  std::string shard;

  Document encode() const;
  static AwaitsShard decode(DocumentView command);
};

// Undoes JoinCluster, on a shard that owns nothing any more.
struct LeaveCluster {
  static constexpr std::string_view kName = "_leaveCluster";

  ObjectId cluster_id;

  Document encode() const;
  static LeaveCluster decode(DocumentView command);
};

}  // namespace ostraca::shard
