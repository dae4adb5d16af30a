#include "configsvr/rename.h"

#include "configsvr/placement.h"
#include "configsvr/views.h"
#include "configsvr/zones.h"
#include "server/commands/rename_request.h"

namespace ostraca::configsvr {
namespace {

// Each list of shards starts with the database's primary shard.
struct Renaming {
  RenameRequest request;
  ShardNames source_shards;
  ShardNames target_shards;
  std::optional<Uuid> replaced;  // The target's, if that is sharded.

  Document encode() const {
    return {{"command", request.encode()},
            {"sourceShards", encode_names(source_shards)},
            {"targetShards", encode_names(target_shards)},
            {"collectionUUID", replaced ? Value(*replaced) : Value()}};
  }
  static Renaming decode(DocumentView details) {
    const Fields fields(details, "details");
    return {RenameRequest::parse(fields.document("command")), decode_names(details, "sourceShards"),
            decode_names(details, "targetShards"), expected_uuid(fields)};
  }
};

// No router can reach either collection from here until its shard has been told the outcome.
Document prepare(Cluster& cluster, const Operation& operation) {
  const auto [request, source_shards, target_shards, replaced] =
      Renaming::decode(operation.details);
  const std::string& primary = source_shards.front();
  const auto freeze = [&](const Namespace& ns, const ShardNames& shards) {
    net::run_concurrently(shards.size(), [&](std::size_t i) {
      const Document check = shards[i] == primary ? request.encode() : Document();
      cluster.ask(shards[i], shard::Freeze{ns, operation.fence, check});
    });
  };
  freeze(request.from, source_shards);
  freeze(request.to, target_shards);
  return {{"uuid", fetch_definition(cluster, request.from, primary).uuid}};
}

// The fields of a name's entry, each null. Setting an entry keeps those that it lacks, such as the
// collation of the collection that it replaces.
Document blanked(const CatalogView& view, const Namespace& ns) {
  const Document entry = view.get(Table::kCollections, ns.full()).value_or(Document());
  Builder out;
  for (const Element& field : entry) out.add(field.name, Value::null());
  return out.finish();
}

void commit(CatalogEdit& edit, const CatalogView& view, const Operation& operation) {
  const RenameRequest request = Renaming::decode(operation.details).request;
  const auto store_as = [&](CollectionEntry collection, const Namespace& ns) {
    // The settings of its balancing go with it.
    const Document stored = *view.get(Table::kCollections, collection.ns.full());
    collection.ns = ns;
    raise_versions(collection, shards_of(collection), *operation.version);
    edit.set(Table::kCollections, merged(blanked(view, ns), merged(stored, collection.encode())));
  };
  const std::optional<CollectionEntry> source = view.collection(request.from);
  const std::optional<CollectionEntry> target = view.collection(request.to);
  if (!operation.failure) rename_zone_ranges(edit, view, request.from, request.to);
  if (operation.failure) {
    if (source) store_as(*source, request.from);
    if (target) store_as(*target, request.to);
  } else if (source) {
    edit.erase(Table::kCollections, request.from.full());
    store_as(*source, request.to);
  } else {
    edit.erase(Table::kCollections, request.to.full());
  }
}

void publish(Cluster& cluster, const Operation& operation) {
  Renaming renaming = Renaming::decode(operation.details);
  const RenameRequest& request = renaming.request;
  if (operation.failure) {
    publish_name(cluster, request.from, renaming.source_shards, *operation.version);
    publish_name(cluster, request.to, renaming.target_shards, *operation.version);
    return;
  }
  const shard::FinishRename finish{request.from, Fields(operation.prepared, "rename").uuid("uuid"),
                                   request.to, *operation.version};
  ShardNames& shards = renaming.source_shards;
  add_missing(shards, renaming.target_shards);
  // The primary shard tells change streams, which must hear of it before any write to the new name.
  cluster.ask(shards.front(), finish);
  ask_each(cluster, std::span(shards).subspan(1), finish);
  if (!renaming.replaced) return;
  erase_matching(cluster.engine, Table::kChunks, Document{{"uuid", *renaming.replaced}});
}

}  // namespace

const OperationKind kRenameCollection{
    .name = "renameCollection", .prepare = prepare, .commit = commit, .publish = publish};

Document rename_collection(Runner& runner, DocumentView command) {
  Renaming renaming{RenameRequest::parse(command)};
  const RenameRequest& request = renaming.request;
  if (request.from.database() != request.to.database()) {
    fail(ErrorCode::kCommandFailed,
         "A rename to another database cannot move or replace a sharded collection");
  }
  // One lock has to cover both names.
  Runner::Turn turn = runner.wait_turn(request.from.database());
  const CatalogView view = runner.cluster().catalog();
  renaming.source_shards = shards_with(view, request.from);
  renaming.target_shards = shards_with(view, request.to);
  if (const auto target = view.collection(request.to)) renaming.replaced = target->uuid;
  runner.run(std::move(turn), kRenameCollection, renaming.encode());
  spread_rollups(runner, request.to);
  return {};
}

}  // namespace ostraca::configsvr
