#include "configsvr/move_primary.h"

#include <algorithm>

#include "configsvr/copying.h"
#include "configsvr/placement.h"
#include "server/fail_points.h"
#include "shard/migration/inspection.h"
#include "shard/migration/inventory.h"

namespace ostraca::configsvr {
namespace {

struct Move {
  std::string from;
  std::string to;

  Document encode() const { return {{"from", from}, {"to", to}}; }
  static Move decode(DocumentView details) {
    const Fields fields(details, "details");
    return {std::string(fields.string("from")), std::string(fields.string("to"))};
  }
};

void set_primary(CatalogEdit& edit, const CatalogView& view, std::string_view name,
                 const std::string& shard, ClusterTime version) {
  DatabaseEntry database = view.require_database(name);
  database.primary = shard;
  database.version = version;
  edit.set(Table::kDatabases, database.encode());
}

void publish_no_move(Cluster& cluster, const std::string& name, const Move& move,
                     ClusterTime version) {
  const ShardNames shards{move.from, move.to};
  net::run_concurrently(shards.size(), [&](std::size_t i) {
    cluster.ask(shards[i], shard::SwitchDatabase{name, version, shards[i] == move.from});
  });
}

class Database final : public Originals {
 public:
  Database(Cluster& cluster, const Operation& operation)
      : cluster_(cluster), name_(operation.name), move_(Move::decode(operation.details)) {}

  void renew(CatalogEdit& edit, const CatalogView& view, ClusterTime version) override {
    set_primary(edit, view, name_, move_.from, version);
  }
  void thaw(ClusterTime version) override { publish_no_move(cluster_, name_, move_, version); }
  void freeze(ClusterTime fence) override {
    cluster_.ask(move_.from, shard::SuspendDatabase{name_, fence});
  }

  std::optional<std::vector<shard::CopyCollection>> survey() override {
    const auto inventory = cluster_.ask(move_.from, shard::TakeInventory{name_});
    const ShardEntry donor = cluster_.catalog().require_shard(move_.from);
    adoption_ = {.name = name_, .primary = true};
    for (const shard::View& view : inventory.views) adoption_.views.push_back(view.encode());
    std::vector<shard::CopyCollection> copies;
    for (const auto& [entry, documents] : inventory.collections) {
      if (!shard::follows_database(entry)) continue;
      const shard::Collection& original = *entry.collection;
      if (shard::has_unready_index(original)) return std::nullopt;
      adoption_.collections.emplace_back(original.name.collection());
      copies.push_back({.share = {original.name, original.uuid, move_.to},
                        .definition = shard::definition_of(original),
                        .donors = {donor},
                        .command = Document{{"movePrimary", name_}, {"to", move_.to}}});
    }
    return copies;
  }

  const shard::SwitchDatabase& adoption() const { return adoption_; }

 private:
  Cluster& cluster_;
  const std::string& name_;
  const Move move_;
  shard::SwitchDatabase adoption_;
};

// Gives the message for the new primary shard, which lacks only its version.
Document prepare(Cluster& cluster, const Operation& operation) {
  Database database(cluster, operation);
  copy_and_freeze(cluster, operation, database);
  return database.adoption().encode();
}

void commit(CatalogEdit& edit, const CatalogView& view, const Operation& operation) {
  const Move move = Move::decode(operation.details);
  set_primary(edit, view, operation.name, operation.failure ? move.from : move.to,
              *operation.version);
  if (operation.failure) return;
  for (CollectionEntry& collection : view.collections_of(operation.name)) {
    if (version_on(collection, move.to)) continue;
    raise_versions(collection, {move.to}, *operation.version);
    edit.set(Table::kCollections, collection.encode());
  }
}

void publish_move(Cluster& cluster, const Operation& operation, const Move& move) {
  fail_points::at_resharding_phase("committed", [] {});
  // First, or the new primary shard would take these names for those of unsharded collections.
  for (const CollectionEntry& collection : cluster.catalog().collections_of(operation.name)) {
    if (version_on(collection, move.to) != operation.version) continue;
    publish_placement(
        cluster, {move.to},
        {.ns = collection.ns, .definition = fetch_definition(cluster, collection.ns, move.from)});
  }
  auto adoption = shard::SwitchDatabase::decode(operation.prepared);
  adoption.version = *operation.version;
  cluster.ask(move.to, adoption);
  fail_points::at_resharding_phase("switching", [] {});
  // Last, since a read of a time at which neither shard had a collection would find it empty.
  cluster.ask(move.from,
              shard::SwitchDatabase{
                  .name = operation.name, .version = *operation.version, .release = true});
}

void publish(Cluster& cluster, const Operation& operation) {
  const Move move = Move::decode(operation.details);
  if (operation.failure) {
    publish_no_move(cluster, operation.name, move, *operation.version);
  } else {
    publish_move(cluster, operation, move);
  }
  ask_each(cluster, ShardNames{move.from, move.to},
           shard::DiscardCopies{.database = operation.name, .version = *operation.version});
}

// Only a direct connection can have made them.
void refuse_strays(Cluster& cluster, const std::string& name, const std::string& to) {
  const auto inventory = cluster.ask(to, shard::TakeInventory{name});
  const auto is_stray = [](const shard::TakeInventory::Item& item) {
    return shard::follows_database(item.entry);
  };
  if (std::ranges::none_of(inventory.collections, is_stray)) return;
  fail(ErrorCode::kNamespaceExists,
       "shard {} has collections of its own in {}; drop them there, by a direct connection", to,
       name);
}

}  // namespace

const OperationKind kMovePrimary{
    .name = "movePrimary", .prepare = prepare, .commit = commit, .publish = publish};

Document move_primary(Runner& runner, const Arguments& args) {
  const std::string name(args.string(args.name()));
  require_valid_database_name(name);
  if (is_internal_database(name)) fail(ErrorCode::kInvalidOptions, "{} has no primary shard", name);
  Runner::Turn turn = runner.wait_turn(name);
  const CatalogView view = runner.cluster().catalog();
  const std::string from = view.require_database(name).primary;
  if (from == args.string("to")) return {};
  const Move move{from, view.require_open_shard(args.string("to")).name};
  refuse_strays(runner.cluster(), name, move.to);
  runner.run(std::move(turn), kMovePrimary, move.encode());
  return {};
}

}  // namespace ostraca::configsvr
