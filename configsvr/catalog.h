#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "server/cluster/config_messages.h"
#include "shard/planner/records.h"
#include "shard/transaction/writer.h"

// The cluster's catalog: ordinary collections of the config database, which users may query.
namespace ostraca::configsvr {

using cluster::ChunkEntry;
using cluster::CollectionEntry;
using cluster::DatabaseEntry;
using cluster::ShardEntry;

enum class Table : std::uint8_t {
  kVersion,
  kShards,
  kDatabases,
  kCollections,
  kChunks,
  kSettings,
  kChangelog,
  kRouters,
  kOperations,
  kTags,
  kActionLog,
};

// The committed catalog at one time.
class CatalogView {
 public:
  explicit CatalogView(const shard::Engine& engine);

  ObjectId cluster_id() const;
  std::vector<ShardEntry> shards() const;
  ShardEntry require_shard(std::string_view name) const;  // Throws Error(ShardNotFound).
  // Those that may be given data, which a draining one may not.
  std::vector<ShardEntry> open_shards() const;
  ShardEntry require_open_shard(std::string_view name) const;
  std::vector<DatabaseEntry> databases() const;
  std::optional<DatabaseEntry> database(std::string_view name) const;
  DatabaseEntry require_database(std::string_view name) const;  // Error(NamespaceNotFound).
  std::vector<CollectionEntry> collections_of(std::string_view database) const;
  std::optional<CollectionEntry> collection(const Namespace& ns) const;
  CollectionEntry require_collection(const Namespace& ns) const;  // Error(NamespaceNotSharded).
  CollectionEntry require_sharded(const Namespace& ns) const;  // The same for an unsplittable one.

  // The chunk that holds a bound, and the one that holds the keys just below a bound.
  ChunkEntry chunk_at(const Uuid& collection, DocumentView bound) const;
  ChunkEntry chunk_below(const Uuid& collection, DocumentView bound) const;

  std::optional<Document> get(Table table, Value id) const;
  // Visits the matching documents until `visit` returns false. An empty sort allows any order.
  void scan(Table table, DocumentView filter, DocumentView sort,
            FunctionRef<bool(DocumentView)> visit) const;
  std::vector<Document> find(Table table, DocumentView filter = {}) const;
  std::int64_t count(Table table) const;  // Of about this time.

 private:
  std::shared_ptr<const shard::Collection> definition(Table table) const;
  ChunkEntry last_chunk(const Uuid& collection, DocumentView condition) const;

  const shard::Engine& engine_;
  shard::Snapshot snapshot_;
};

// Changes to the catalog within one Writer step, which may touch each document once.
class CatalogEdit {
 public:
  explicit CatalogEdit(shard::Writer& writer) : writer_(writer) {}

  // Sets these fields of the document with their _id, which is inserted if need be. Fields that
  // users have added stay.
  void set(Table table, DocumentView fields);
  bool update(Table table, DocumentView fields);  // The same, but false if there is none.
  void erase(Table table, Value id);

  // Creates whatever a new cluster still lacks.
  void initialize();

  ClusterTime tick();

 private:
  std::optional<shard::Record> lock_record(const Namespace& name, Value id);

  shard::Writer& writer_;
  std::string value_;
};

// `fields`, and the other fields of `stored`.
Document merged(DocumentView stored, DocumentView fields);
// A condition that the full names of a database's collections meet.
Document names_within(std::string_view database);
// For config.changelog and config.actionlog.
Document log_entry(std::string_view what, std::string_view ns, DocumentView details);
std::unique_ptr<shard::ChangedRecords> watch_table(shard::Engine& engine, Table table);

// One atomic change. Returns once it is committed.
void edit_catalog(shard::Engine& engine, FunctionRef<void(CatalogEdit&)> change);
// Erases up to `limit` matching documents in natural order, in several steps, and waits for that.
void erase_matching(shard::Engine& engine, Table table, DocumentView filter,
                    std::int64_t limit = INT64_MAX);

}  // namespace ostraca::configsvr
