#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "shard/catalog/collection.h"
#include "shard/catalog/placement.h"
#include "shard/catalog/view.h"
#include "shard/storage/snapshot.h"

namespace ostraca::shard {

class RollupChores;

// All that the catalog knows of one name. Any part may be absent.
struct CatalogEntry {
  std::shared_ptr<const Collection> collection;
  std::shared_ptr<const Placement> placement;
  DatabasePlacement database;
  ClusterTime changed_at;            // No part of it is newer than this.
  std::shared_ptr<const View> view;  // Never together with a collection.

  bool sharded() const { return placement && placement->key; }
  // It is in config.collections. For any other, routers go by the database's version.
  bool tracked() const { return placement && (placement->key || placement->unsplittable); }
  bool frozen() const { return placement && placement->frozen; }
  // What a router must send to be served; empty if no router should come here.
  std::optional<ClusterTime> routing_version() const;

  std::optional<Uuid> uuid() const {
    return collection ? std::optional(collection->uuid) : std::nullopt;
  }
  void refuse_view() const;  // Throws Error(CommandNotSupportedOnView).
  // The same, or Error(NamespaceNotFound) if there is no collection either.
  const Collection& require_collection(const Namespace& name) const;
};

// The applied rows of the catalog's tables, decoded and in memory.
// Threading: any thread may read; only the applier changes it.
class Catalog {
 public:
  Catalog();
  ~Catalog();

  CatalogEntry find(const Namespace& name) const;
  // Null for the simple collation. It takes no lock unless some collection has had another.
  const Collator* default_collator(const Namespace& name) const;
  DatabasePlacement find_database(std::string_view database) const;
  // The entries that have a collection, by name. An empty `database` means all.
  std::vector<CatalogEntry> list(std::string_view database = {}) const;
  std::vector<std::shared_ptr<const View>> list_views(std::string_view database) const;
  // The materialized views on a name. Only its database's primary shard has any.
  std::vector<std::shared_ptr<const View>> list_materialized(const Namespace& source) const;
  RollupChores& rollup_chores() const;
  bool has_database(std::string_view database) const;  // In any letter case.
  // An existing database whose name differs from this one only in letter case.
  std::optional<std::string> find_case_variant(std::string_view database) const;
  TableId allocate_table() const;

  // The entry as it was at the snapshot's time.
  static CatalogEntry read(const Snapshot& snapshot, const Namespace& name);

  static std::string row_key(TableId table, std::string_view name);
  static bool is_row(std::string_view key);

  // For the applier.
  void load(const Snapshot& snapshot, ClusterTime time, TableId last_table);
  // Applies one write set's rows at once, and returns the tables that they dropped.
  std::vector<TableId> apply(const std::vector<Change>& rows, ClusterTime time);
  TableId last_table() const;  // The highest in any applied row.
  std::shared_ptr<Totals> find_totals(TableId table) const;

 private:
  struct Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace ostraca::shard
