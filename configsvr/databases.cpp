#include "configsvr/databases.h"

#include <algorithm>
#include <iterator>
#include <utility>

#include "configsvr/placement.h"
#include "configsvr/zones.h"

namespace ostraca::configsvr {
namespace {

struct Creation {
  std::string primary;

  Document encode() const { return {{"primary", primary}}; }
  static Creation decode(DocumentView details) {
    return {std::string(Fields(details, "details").string("primary"))};
  }
};

void commit_create(CatalogEdit& edit, const CatalogView& /*view*/, const Operation& operation) {
  const DatabaseEntry entry{operation.name, Creation::decode(operation.details).primary,
                            *operation.version, *operation.version};
  edit.set(Table::kDatabases, entry.encode());
}

void publish_create(Cluster& cluster, const Operation& operation) {
  cluster.ask(Creation::decode(operation.details).primary,
              shard::SetDatabasePlacement{operation.name, *operation.version, true});
}

struct Removal {
  ShardNames shards;  // Those that have any part of it, the primary shard first.
  Array uuids;        // Of its sharded collections.

  Document encode() const { return {{"shards", encode_names(shards)}, {"uuids", uuids}}; }
  static Removal decode(DocumentView details) {
    return {decode_names(details, "shards"),
            Array(Document(Fields(details, "details").array("uuids")))};
  }
};

void commit_drop(CatalogEdit& edit, const CatalogView& view, const Operation& operation) {
  edit.erase(Table::kDatabases, operation.name);
  for (const CollectionEntry& collection : view.collections_of(operation.name)) {
    edit.erase(Table::kCollections, collection.ns.full());
  }
  erase_zone_ranges(edit, view, names_within(operation.name));
}

void publish_drop(Cluster& cluster, const Operation& operation) {
  const Removal removal = Removal::decode(operation.details);
  const shard::SetDatabasePlacement gone{operation.name, *operation.version, false};
  // The primary shard tells change streams of the drop, which must follow the others' last writes.
  ask_each(cluster, std::span(removal.shards).subspan(1), gone);
  cluster.ask(removal.shards.front(), gone);
  for (const Element& uuid : removal.uuids.view()) {
    erase_matching(cluster.engine, Table::kChunks, Document{{"uuid", uuid.value}});
  }
}

// Up to `count` databases, from that name upwards or from below it downwards.
std::vector<DatabaseEntry> databases_from(const CatalogView& view, std::string_view name,
                                          Direction direction, std::size_t count) {
  const Document bound{{direction == Direction::kAscending ? "$gte" : "$lt", name}};
  std::vector<DatabaseEntry> found;
  view.scan(Table::kDatabases, Document{{"_id", bound}},
            Document{{"_id", static_cast<int>(direction)}}, [&](DocumentView stored) {
              found.push_back(DatabaseEntry::decode(stored));
              return found.size() < count;
            });
  return found;
}

// Letter by letter, it follows only the spellings with which some database's name begins.
std::optional<std::string> find_case_variant(const CatalogView& view, std::string_view name) {
  const auto begins_none = [&view](const std::string& start) {
    const auto next = databases_from(view, start, Direction::kAscending, 1);
    return next.empty() || !next.front().name.starts_with(start);
  };
  std::vector<std::string> spellings(1);
  for (const char letter : fold_case(name)) {
    const bool has_cases = letter >= 'a' && letter <= 'z';
    for (const std::string& start : std::exchange(spellings, {})) {
      spellings.push_back(start + letter);
      if (has_cases) spellings.push_back(start + static_cast<char>(letter - 'a' + 'A'));
    }
    if (has_cases) std::erase_if(spellings, begins_none);
  }
  const auto taken = std::ranges::find_if(spellings, [&view](const std::string& spelling) {
    return view.database(spelling).has_value();
  });
  return taken == spellings.end() ? std::nullopt : std::optional(*taken);
}

// Counting databases asks no shard, so a slow one cannot hold up a first write. Of very many, the
// name's neighbours stand for all: if every stretch of names is spread evenly, so is the whole.
std::string least_loaded(Cluster& cluster, const CatalogView& view, std::string_view name) {
  constexpr std::size_t kLeastNeighboursEachWay = 128;
  const std::vector<ShardEntry> shards = view.open_shards();
  const std::size_t count = std::max(kLeastNeighboursEachWay, 2 * shards.size());
  std::vector<DatabaseEntry> databases = databases_from(view, name, Direction::kAscending, count);
  std::ranges::move(databases_from(view, name, Direction::kDescending, count),
                    std::back_inserter(databases));
  if (shards.empty()) fail(ErrorCode::kShardNotFound, "No shards found");
  const auto load = [&](const ShardEntry& shard) {
    return std::pair(cluster.registry.add(shard).is_down(),
                     std::ranges::count(databases, shard.name, &DatabaseEntry::primary));
  };
  return std::ranges::min_element(shards, {}, load)->name;
}

void require_user_database(std::string_view name) {
  require_valid_database_name(name);
  if (!is_internal_database(fold_case(name))) return;
  fail(ErrorCode::kInvalidOptions, "the database {} cannot be placed on a shard", name);
}

}  // namespace

const OperationKind kCreateDatabase{
    .name = "createDatabase", .logged = false, .commit = commit_create, .publish = publish_create};
const OperationKind kDropDatabase{
    .name = "dropDatabase", .commit = commit_drop, .publish = publish_drop};

void ensure_database(Runner& runner, std::string_view name,
                     std::optional<std::string_view> primary) {
  require_user_database(name);
  const auto exists = [&](const CatalogView& view) {
    const std::optional<DatabaseEntry> entry = view.database(name);
    if (entry && primary && entry->primary != *primary) {
      fail(ErrorCode::kNamespaceExists, "database {} already exists, on the shard {}", name,
           entry->primary);
    }
    return entry.has_value();
  };
  // The lock would wait for every operation on the database's collections.
  if (exists(runner.cluster().catalog())) return;

  Runner::Turn turn = runner.wait_turn(name);
  const CatalogView view = runner.cluster().catalog();
  if (exists(view)) return;
  if (const std::optional<std::string> other = find_case_variant(view, name)) {
    fail(ErrorCode::kDatabaseDifferCase,
         "db already exists with different case already have: [{}] trying to create [{}]", *other,
         name);
  }
  const Creation creation{primary ? view.require_open_shard(*primary).name
                                  : least_loaded(runner.cluster(), view, name)};
  runner.run(std::move(turn), kCreateDatabase, creation.encode());
}

Document enable_sharding(Runner& runner, const Arguments& args) {
  std::optional<std::string_view> primary;
  if (args.has("primaryShard")) primary = args.string("primaryShard");
  const std::string_view name = args.string(args.name());
  if (name != "config" || primary) ensure_database(runner, name, primary);
  return {};
}

Document fetch_database(Runner& runner, const Arguments& args) {
  const auto request = cluster::FetchDatabase::decode(args.all());
  if (request.create) ensure_database(runner, request.name);
  const CatalogView view = runner.cluster().catalog();
  cluster::FetchDatabase::Reply reply{.database = view.database(request.name),
                                      .shards = view.shards()};
  for (const CollectionEntry& collection : view.collections_of(request.name)) {
    reply.sharded_collections.emplace_back(collection.ns.collection());
  }
  return reply.encode();
}

Document drop_database(Runner& runner, const Arguments& args) {
  const auto [name, version] = cluster::DropDatabase::decode(args.all());
  require_valid_database_name(name);
  Runner::Turn turn = runner.wait_turn(name);
  const CatalogView view = runner.cluster().catalog();
  const std::optional<DatabaseEntry> database = view.database(name);
  if (!database || database->created > version) return {};

  ShardNames shards{database->primary};
  Builder uuids;
  for (const CollectionEntry& collection : view.collections_of(name)) {
    uuids.push(collection.uuid);
    add_missing(shards, shards_of(collection));
  }
  runner.run(std::move(turn), kDropDatabase, Removal{shards, uuids.finish_array()}.encode());
  return {};
}

}  // namespace ostraca::configsvr
