#pragma once

#include <optional>
#include <string>
#include <vector>

#include "proto/document.h"
#include "proto/namespace.h"

// The cluster catalog's entries, and the commands that routers send to the config primary.
// An entry encodes as its document in config.*; a request as a whole command, $db included; and a
// reply without "ok". Decoding ignores unknown fields, and throws Error for missing or wrong ones.
namespace ostraca::cluster {

// config.shards
struct ShardEntry {
  std::string name;
  std::string host;  // "set/host:port,host:port"
  // encode() leaves these out, since they are changed by themselves.
  bool draining = false;
  std::vector<std::string> zones;

  Document encode() const;
  static ShardEntry decode(DocumentView document);
};

// What config.changelog says of a removed shard: {what: kWhat, details: encode()}.
struct ShardRemoval {
  static constexpr std::string_view kWhat = "removeShard";

  std::string shard;
  ClusterTime drained_at;  // It has no event of a change stream above this.

  Document encode() const;
  static ShardRemoval decode(DocumentView details);
};

// config.databases
struct DatabaseEntry {
  std::string name;
  std::string primary;
  ClusterTime version;
  ClusterTime created;  // Its first version. A movePrimary gives it later ones.

  Document encode() const;
  static DatabaseEntry decode(DocumentView document);
};

struct ShardVersion {
  std::string shard;
  ClusterTime version;  // When this shard's part of the collection last changed.
};

// config.collections. Users add fields of their own, such as noBalance, so change a stored entry
// with $set and do not replace it.
struct CollectionEntry {
  Namespace ns;
  Uuid uuid;
  Document key;
  bool unique = false;
  ClusterTime timestamp;  // When it was sharded.
  ClusterTime lastmod;    // The highest of its chunks'.
  // The database's primary shard, and every shard that has ever had a chunk.
  std::vector<ShardVersion> shard_versions;
  Document default_collation;  // Empty for the simple one.
  // Not sharded, but placed apart from its database. It has the key {_id: 1} and one chunk, which
  // is never split, and moves only with moveCollection.
  bool unsplittable = false;

  Document encode() const;
  static CollectionEntry decode(DocumentView document);
};

// config.chunks
struct ChunkEntry {
  ObjectId id;
  Uuid uuid;  // Of its collection.
  Document min;
  Document max;
  std::string shard;
  ClusterTime lastmod;  // When its bounds or its owner last changed.
  bool jumbo = false;   // One key that is too large for the balancer to even out sizes with.

  Document encode() const;
  static ChunkEntry decode(DocumentView document);
};

// {_fetchDatabase: name, create}. Ask for "admin", which has no entry, to learn only the shards.
struct FetchDatabase {
  static constexpr std::string_view kName = "_fetchDatabase";

  struct Reply {
    std::optional<DatabaseEntry> database;
    std::vector<ShardEntry> shards;                // All of the cluster's.
    std::vector<std::string> sharded_collections;  // Without the database's name.

    Document encode() const;
    static Reply decode(DocumentView reply);
  };

  std::string name;
  bool create = false;  // If there is none, on the least loaded shard.

  Document encode() const;
  static FetchDatabase decode(DocumentView command);
};

// {_fetchCollection: ns, knownUuid, knownLastmod}
struct FetchCollection {
  static constexpr std::string_view kName = "_fetchCollection";

  // From one snapshot.
  struct Reply {
    std::optional<CollectionEntry> collection;  // Empty if it is not sharded.
    std::vector<ShardEntry> shards;             // At least those that the collection lists.
    // In ascending order of lastmod: those above known_lastmod, or all if the uuid is another.
    std::vector<ChunkEntry> chunks;
    // Later chunks were left out; ask again from the last one's lastmod. A page must not end
    // between two chunks that have the same lastmod.
    bool more = false;

    Document encode() const;
    static Reply decode(DocumentView reply);
  };

  Namespace ns;
  std::optional<Uuid> known_uuid;
  ClusterTime known_lastmod;

  Document encode() const;
  static FetchCollection decode(DocumentView command);
};

// {_changeShardedCollection: ns, command}. Runs a drop, collMod or change of indexes on all the
// collection's shards, and gives the primary shard's reply, or StaleConfig if it is not sharded.
// The router repeats it after a failover, unless it is a renameCollection.
struct ChangeShardedCollection {
  static constexpr std::string_view kName = "_changeShardedCollection";

  Namespace ns;
  Document command;  // As the client sent it, with its $db and other generic fields.

  Document encode() const;
  static ChangeShardedCollection decode(DocumentView command);
};

// {_checkMetadata: database, collection, checkIndexes}. The reply is {inconsistencies: [...]}.
struct CheckMetadata {
  static constexpr std::string_view kName = "_checkMetadata";
  static constexpr std::string_view kReplyField = "inconsistencies";

  std::string database;    // Empty for all.
  std::string collection;  // Likewise.
  bool check_indexes = false;

  Document encode() const;
  static CheckMetadata decode(DocumentView command);
};

// {_dropDatabase: name, version}. The reply is empty, whether or not there was one.
struct DropDatabase {
  static constexpr std::string_view kName = "_dropDatabase";

  std::string name;
  ClusterTime version;  // A repeated request must spare a database that has been made since.

  Document encode() const;
  static DropDatabase decode(DocumentView command);
};

}  // namespace ostraca::cluster
