#include "configsvr/collections.h"

#include <algorithm>

#include "configsvr/placement.h"
#include "configsvr/rename.h"
#include "configsvr/zones.h"
#include "server/commands/rename_request.h"

namespace ostraca::configsvr {
namespace {

constexpr std::size_t kChunkPageBytes = std::size_t{4} << 20;

// A change to every shard of a collection.
struct Change {
  Uuid uuid;
  std::string primary;  // The database's primary shard.
  ShardNames others;
  Document command;
  std::vector<std::string> indexes_before;

  ShardNames shards() const {
    ShardNames all{primary};
    all.insert(all.end(), others.begin(), others.end());
    return all;
  }

  Document encode() const {
    return {{"uuid", uuid},
            {"primary", primary},
            {"others", encode_names(others)},
            {"command", command},
            {"indexesBefore", encode_names(indexes_before)}};
  }
  static Change decode(DocumentView details) {
    const Fields fields(details, "details");
    return {fields.uuid("uuid"), std::string(fields.string("primary")),
            decode_names(details, "others"), Document(fields.document("command")),
            decode_names(details, "indexesBefore")};
  }
};

void commit_drop(CatalogEdit& edit, const CatalogView& view, const Operation& operation) {
  edit.erase(Table::kCollections, operation.name);
  erase_zone_ranges(edit, view, operation.name);
}

// The primary shard comes last. From then on the name takes new writes, and a router that has not
// heard of the drop must find no shard that would still accept one into the old collection.
void publish_drop(Cluster& cluster, const Operation& operation) {
  const Change change = Change::decode(operation.details);
  const shard::SetCollectionPlacement gone{.ns = operation.ns(), .version = *operation.version};
  ask_each(cluster, change.others, gone);
  cluster.ask(change.primary, gone);
  erase_matching(cluster.engine, Table::kChunks, Document{{"uuid", change.uuid}});
}

// Gives the first shard's reply.
Document run_on(const ShardNames& shards, Cluster& cluster, const Operation& operation,
                DocumentView command) {
  const shard::ChangeIndexes request{operation.ns(), operation.fence, Document(command)};
  std::vector<Document> replies(shards.size());
  net::run_concurrently(shards.size(),
                        [&](std::size_t i) { replies[i] = cluster.ask(shards[i], request).reply; });
  return std::move(replies.front());
}

Document prepare_create_indexes(Cluster& cluster, const Operation& operation) {
  const Change change = Change::decode(operation.details);
  return run_on(change.shards(), cluster, operation, change.command);
}

// No ownership changes. The new versions are what shuts out a request that arrives late.
void commit_indexes(CatalogEdit& edit, const CatalogView& view, const Operation& operation) {
  renew_placement(edit, view, operation.ns(), *operation.version);
}

void publish_create_indexes(Cluster& cluster, const Operation& operation) {
  const Change change = Change::decode(operation.details);
  shard::SetCollectionPlacement message{.ns = operation.ns()};
  if (operation.failure) message.kept_indexes = change.indexes_before;
  publish_placement(cluster, change.shards(), message);
}

Document prepare_on_primary(Cluster& cluster, const Operation& operation) {
  const Change change = Change::decode(operation.details);
  return run_on({change.primary}, cluster, operation, change.command);
}

// The other shards will follow the primary one, so none may have duplicates in an index that is to
// be unique. It takes no new ones by now.
Document prepare_modification(Cluster& cluster, const Operation& operation) {
  const Change change = Change::decode(operation.details);
  const Value index = change.command["index"];
  if (index.is_document() && index.as_document()["unique"].truthy()) {
    const Document trial{
        {"collMod", change.command["collMod"]}, {"index", index}, {"dryRun", true}};
    run_on(change.shards(), cluster, operation, trial);
  }
  return prepare_on_primary(cluster, operation);
}

// The others follow the primary shard, which settles it even if that shard's reply was lost.
void publish_drop_indexes(Cluster& cluster, const Operation& operation) {
  const Change change = Change::decode(operation.details);
  shard::SetCollectionPlacement message{.ns = operation.ns()};
  publish_placement(cluster, {change.primary}, message);
  message.kept_indexes = fetch_definition(cluster, message.ns, change.primary).index_names();
  publish_placement(cluster, change.others, message);
}

void publish_modification(Cluster& cluster, const Operation& operation) {
  const Change change = Change::decode(operation.details);
  shard::SetCollectionPlacement message{.ns = operation.ns()};
  publish_placement(cluster, {change.primary}, message);
  message.definition = fetch_definition(cluster, message.ns, change.primary);
  publish_placement(cluster, change.others, message);
}

constexpr std::pair<std::string_view, const OperationKind*> kKindsByCommand[] = {
    {"drop", &kDropCollection},
    {"createIndexes", &kCreateIndexes},
    {"dropIndexes", &kDropIndexes},
    {"collMod", &kModifyCollection}};

const OperationKind& kind_for(std::string_view command) {
  for (const auto& [name, kind] : kKindsByCommand) {
    if (name == command) return *kind;
  }
  fail(ErrorCode::kBadValue, "'{}' does not change a sharded collection", command);
}

}  // namespace

const OperationKind kDropCollection{
    .name = "dropCollection", .commit = commit_drop, .publish = publish_drop};
const OperationKind kCreateIndexes{.name = "createIndexes",
                                   .logged = false,
                                   .prepare = prepare_create_indexes,
                                   .commit = commit_indexes,
                                   .publish = publish_create_indexes};
const OperationKind kDropIndexes{.name = "dropIndexes",
                                 .logged = false,
                                 .prepare = prepare_on_primary,
                                 .commit = commit_indexes,
                                 .publish = publish_drop_indexes};
const OperationKind kModifyCollection{.name = "collMod",
                                      .logged = false,
                                      .prepare = prepare_modification,
                                      .commit = commit_indexes,
                                      .publish = publish_modification};

// No two chunks share a lastmod, so a page may end anywhere.
Document fetch_collection(Runner& runner, const Arguments& args) {
  const auto request = cluster::FetchCollection::decode(args.all());
  const CatalogView view = runner.cluster().catalog();
  cluster::FetchCollection::Reply reply{.collection = view.collection(request.ns)};
  if (!reply.collection) return reply.encode();

  reply.shards = view.shards();
  const Uuid& uuid = reply.collection->uuid;
  const ClusterTime since = request.known_uuid == uuid ? request.known_lastmod : ClusterTime();
  std::size_t bytes = 0;
  view.scan(Table::kChunks, Document{{"uuid", uuid}, {"lastmod", Document{{"$gt", since}}}},
            Document{{"lastmod", 1}}, [&](DocumentView chunk) {
              reply.more = bytes >= kChunkPageBytes;
              if (!reply.more) reply.chunks.push_back(ChunkEntry::decode(chunk));
              bytes += chunk.byte_size();
              return !reply.more;
            });
  return reply.encode();
}

Document change_sharded_collection(Runner& runner, const Arguments& args) {
  const auto [ns, command] = cluster::ChangeShardedCollection::decode(args.all());
  if (command.has("renameCollection")) return rename_collection(runner, command);
  const OperationKind& kind = kind_for(command.view().front().name);
  Runner::Turn turn = runner.wait_turn(ns.full());
  const CatalogView view = runner.cluster().catalog();
  const std::optional<CollectionEntry> collection = view.collection(ns);
  if (!collection) fail(ErrorCode::kStaleConfig, "{} is not sharded", ns.full());
  require_uuid(ns, expected_uuid(Fields(command, "command")), collection->uuid);

  Change change{.uuid = collection->uuid,
                .primary = view.require_database(ns.database()).primary,
                .others = shards_of(*collection),
                .command = own_fields(command)};
  std::erase(change.others, change.primary);
  change.indexes_before = fetch_definition(runner.cluster(), ns, change.primary).index_names();
  Document reply = runner.run(std::move(turn), kind, change.encode());
  if (&kind != &kDropCollection) return reply;
  return {{"nIndexesWas", Value::narrowest(std::ssize(change.indexes_before) + 1)},
          {"ns", ns.full()}};
}

}  // namespace ostraca::configsvr
