#pragma once

#include <optional>
#include <string>
#include <vector>

#include "proto/document.h"
#include "proto/namespace.h"
#include "server/cluster/key_ranges.h"

// The commands by which the config primary directs shards, and by which one shard pulls a range
// from another. A request encodes as a whole command, $db included, and a reply without "ok"; one
// that has no Reply is answered with nothing. All but ReceiveRange and PullRange may be repeated.
//
// A *fence* is the time at which the config primary began an operation. A shard refuses the work
// unless its placement version is below the fence, and every operation ends by raising that version
// above it, so a request that arrives late does nothing.
namespace ostraca::shard {

// For the encoders.
template <class Item>
void add_array(Builder& out, std::string_view name, const std::vector<Item>& items) {
  out.open_array(name);
  for (const Item& item : items) out.push(item);
  out.close();
}

// What a shard needs to create its own copy of a collection.
struct Definition {
  Uuid uuid;
  Document options;
  std::vector<Document> indexes;  // Without _id_.
  std::vector<Document> rollups;

  std::vector<std::string> index_names() const;

  Document encode() const;
  static Definition decode(DocumentView document);
};

// Makes the replica set a shard of this cluster, unless it belongs to another.
struct JoinCluster {
  static constexpr std::string_view kName = "_joinCluster";

  std::string shard;
  ObjectId cluster_id;
  std::string config_servers;  // "set/host:port,host:port"

  Document encode() const;
  static JoinCluster decode(DocumentView command);
};

// With `primary` false the database has been dropped, and so are its collections here.
struct SetDatabasePlacement {
  static constexpr std::string_view kName = "_setDatabasePlacement";

  std::string name;
  ClusterTime version;
  bool primary = false;

  Document encode() const;
  static SetDatabasePlacement decode(DocumentView command);
};

// Publishes a shard's part of a collection, which ends any freeze or transfer. It is ignored unless
// the version is above the shard's own.
struct SetCollectionPlacement {
  static constexpr std::string_view kName = "_setCollectionPlacement";

  Namespace ns;
  ClusterTime version;
  // Empty if the collection is not sharded. One that was sharded until now has been dropped.
  Document key;
  bool unsplittable = false;  // As in config.collections.
  cluster::KeyRanges owned;
  std::optional<Definition> definition;  // For a shard that may lack it, or its options.
  std::optional<std::vector<std::string>> kept_indexes;  // Any other but _id_ is dropped.

  Document encode() const;
  static SetCollectionPlacement decode(DocumentView command);
};

struct DescribeCollection {
  static constexpr std::string_view kName = "_describeCollection";

  struct Reply {
    std::optional<Definition> definition;
    bool empty = true;
    bool sharded = false;

    Document encode() const;
    static Reply decode(DocumentView reply);
  };

  Namespace ns;

  Document encode() const;
  static DescribeCollection decode(DocumentView command);
};

// Freezes an unsharded collection, creating it if need be, and sees that its indexes suit the key.
struct PrepareSharding {
  static constexpr std::string_view kName = "_prepareSharding";
  using Reply = DescribeCollection::Reply;

  Namespace ns;
  ClusterTime fence;
  Document key;
  bool unique = false;
  Document time_series;  // Unless it is empty, the option that the collection must have or get.

  Document encode() const;
  static PrepareSharding decode(DocumentView command);
};

// Runs a client's createIndexes, dropIndexes or collMod. The reply is {reply: that command's}.
struct ChangeIndexes {
  static constexpr std::string_view kName = "_changeIndexes";

  struct Reply {
    Document reply;

    Document encode() const;
    static Reply decode(DocumentView reply);
  };

  Namespace ns;
  ClusterTime fence;
  Document command;

  Document encode() const;
  static ChangeIndexes decode(DocumentView command);
};

// Makes routed requests for a name wait until its placement is next published.
struct Freeze {
  static constexpr std::string_view kName = "_freeze";

  Namespace ns;
  ClusterTime fence;
  // For the primary shard: a renameCollection command. It fails unless that could be done.
  Document rename;

  Document encode() const;
  static Freeze decode(DocumentView command);
};

// Gives this shard's part of a collection, if it has one, the name `to`, and drops its part of the
// collection that had that name. Both names get the version, which ends their freezes.
struct FinishRename {
  static constexpr std::string_view kName = "_finishRename";

  Namespace ns;
  Uuid uuid;
  Namespace to;
  ClusterTime version;

  Document encode() const;
  static FinishRename decode(DocumentView command);
};

struct FindMedian {
  static constexpr std::string_view kName = "_findMedian";

  struct Reply {
    Document bound;  // Empty unless the range holds two different keys.

    Document encode() const;
    static Reply decode(DocumentView reply);
  };

  Namespace ns;
  cluster::KeyRange range;

  Document encode() const;
  static FindMedian decode(DocumentView command);
};

// Returns once the shard holds no documents but its own and those that it is receiving.
struct DeleteOrphans {
  static constexpr std::string_view kName = "_deleteOrphans";

  Namespace ns;

  Document encode() const;
  static DeleteOrphans decode(DocumentView command);
};

// Succeeds once the donor is frozen and this shard has committed all that the range holds.
struct ReceiveRange {
  static constexpr std::string_view kName = "_receiveRange";

  Namespace ns;
  ClusterTime fence;
  cluster::KeyRange range;
  Document key;
  Definition definition;
  std::string donor;  // "set/host:port,host:port"

  Document encode() const;
  static ReceiveRange decode(DocumentView command);
};

// A range travels in rounds, each of one or more batches. The first round holds its documents, and
// each later one what has changed since the one before.
struct PullRange {
  static constexpr std::string_view kName = "_pullRange";

  // What a batch is the last of.
  enum class End : std::uint8_t { kNothing, kRound, kTransfer };

  // To be applied in this order. It refers to bytes that others own.
  struct Reply {
    std::vector<Value> deleted_ids;
    std::vector<DocumentView> documents;
    std::vector<std::string_view> outcomes;  // For Writer::record_outcomes().
    End end = End::kNothing;

    Document encode() const;
    static Reply decode(DocumentView reply);
  };

  Namespace ns;
  ClusterTime fence;
  cluster::KeyRange range;
  std::int64_t batch = 0;  // Counts from 0, which starts the transfer.

  Document encode() const;
  static PullRange decode(DocumentView command);
};

}  // namespace ostraca::shard
