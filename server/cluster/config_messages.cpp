#include "server/cluster/config_messages.h"

#include "proto/fields.h"

namespace ostraca::cluster {
namespace {

constexpr std::int32_t kShardAwareState = 1;

template <class Entry>
Array encode_all(const std::vector<Entry>& entries) {
  Builder out;
  for (const Entry& entry : entries) out.push(entry.encode());
  return out.finish_array();
}

template <class Entry>
std::vector<Entry> decode_all(const Fields& fields, std::string_view name) {
  std::vector<Entry> entries;
  for (const DocumentView entry : fields.documents(name)) entries.push_back(Entry::decode(entry));
  return entries;
}

}  // namespace

Document ShardEntry::encode() const {
  return {{"_id", name}, {"host", host}, {"state", kShardAwareState}};
}

ShardEntry ShardEntry::decode(DocumentView document) {
  const Fields fields(document, "shard");
  ShardEntry entry{std::string(fields.string("_id")), std::string(fields.string("host")),
                   fields.flag("draining")};
  for (const std::string_view zone : fields.strings("tags")) entry.zones.emplace_back(zone);
  return entry;
}

Document ShardRemoval::encode() const { return {{"shard", shard}, {"drainedAt", drained_at}}; }

ShardRemoval ShardRemoval::decode(DocumentView details) {
  const Fields fields(details, kWhat);
  return {std::string(fields.string("shard")), fields.time("drainedAt")};
}

Document DatabaseEntry::encode() const {
  return {{"_id", name},
          {"primary", primary},
          {"version", Document{{"timestamp", version}, {"created", created}}}};
}

DatabaseEntry DatabaseEntry::decode(DocumentView document) {
  const Fields fields(document, "database");
  const Fields version(fields.document("version"), "database.version");
  return {std::string(fields.string("_id")), std::string(fields.string("primary")),
          version.time("timestamp"), version.time("created")};
}

Document CollectionEntry::encode() const {
  Builder out;
  out.add("_id", ns.full()).add("uuid", uuid).add("key", key).add("unique", unique);
  out.add("unsplittable", unsplittable);
  if (!default_collation.empty()) out.add("defaultCollation", default_collation);
  out.add("timestamp", timestamp).add("lastmod", lastmod).open_array("shardVersions");
  for (const auto& [shard, version] : shard_versions) {
    out.push_document().add("shard", shard).add("version", version).close();
  }
  return out.close().finish();
}

CollectionEntry CollectionEntry::decode(DocumentView document) {
  const Fields fields(document, "collection");
  CollectionEntry entry{.ns = Namespace::parse(fields.string("_id")),
                        .uuid = fields.uuid("uuid"),
                        .key = Document(fields.document("key")),
                        .unique = fields.flag("unique"),
                        .timestamp = fields.time("timestamp"),
                        .lastmod = fields.time("lastmod"),
                        .default_collation = Document(fields.document_or_empty("defaultCollation")),
                        .unsplittable = fields.flag("unsplittable")};
  for (const DocumentView listed : fields.documents("shardVersions")) {
    const Fields shard(listed, "collection.shardVersions");
    entry.shard_versions.push_back({std::string(shard.string("shard")), shard.time("version")});
  }
  return entry;
}

Document ChunkEntry::encode() const {
  return {{"_id", id},
          {"uuid", uuid},
          {"min", min},
          {"max", max},
          {"shard", shard},
          {"lastmod", lastmod},
          {"jumbo", jumbo ? Value(true) : Value()}};
}

ChunkEntry ChunkEntry::decode(DocumentView document) {
  const Fields fields(document, "chunk");
  return {.id = fields.required("_id", Type::kObjectId).as_object_id(),
          .uuid = fields.uuid("uuid"),
          .min = Document(fields.document("min")),
          .max = Document(fields.document("max")),
          .shard = std::string(fields.string("shard")),
          .lastmod = fields.time("lastmod"),
          .jumbo = fields.flag("jumbo")};
}

Document FetchDatabase::encode() const {
  return {{kName, name}, {"create", create}, {"$db", "admin"}};
}

FetchDatabase FetchDatabase::decode(DocumentView command) {
  const Fields fields(command, kName);
  return {std::string(fields.string(kName)), fields.flag("create")};
}

Document FetchDatabase::Reply::encode() const {
  Builder out;
  if (database) out.add("database", database->encode());
  out.add("shards", encode_all(shards)).open_array("shardedCollections");
  for (const std::string& collection : sharded_collections) out.push(collection);
  return out.close().finish();
}

FetchDatabase::Reply FetchDatabase::Reply::decode(DocumentView reply) {
  const Fields fields(reply, kName);
  Reply decoded{.shards = decode_all<ShardEntry>(fields, "shards")};
  if (fields.has("database")) decoded.database = DatabaseEntry::decode(fields.document("database"));
  for (const std::string_view collection : fields.strings("shardedCollections")) {
    decoded.sharded_collections.emplace_back(collection);
  }
  return decoded;
}

Document FetchCollection::encode() const {
  return {{kName, ns.full()},
          {"knownUuid", known_uuid ? Value(*known_uuid) : Value()},
          {"knownLastmod", known_lastmod},
          {"$db", "admin"}};
}

FetchCollection FetchCollection::decode(DocumentView command) {
  const Fields fields(command, kName);
  FetchCollection decoded{.ns = Namespace::parse(fields.string(kName)),
                          .known_lastmod = fields.time("knownLastmod")};
  if (fields.has("knownUuid")) decoded.known_uuid = fields.uuid("knownUuid");
  return decoded;
}

Document FetchCollection::Reply::encode() const {
  Builder out;
  if (collection) out.add("collection", collection->encode());
  out.add("shards", encode_all(shards)).add("chunks", encode_all(chunks)).add("more", more);
  return out.finish();
}

FetchCollection::Reply FetchCollection::Reply::decode(DocumentView reply) {
  const Fields fields(reply, kName);
  Reply decoded{.shards = decode_all<ShardEntry>(fields, "shards"),
                .chunks = decode_all<ChunkEntry>(fields, "chunks"),
                .more = fields.flag("more")};
  if (fields.has("collection")) {
    decoded.collection = CollectionEntry::decode(fields.document("collection"));
  }
  return decoded;
}

Document ChangeShardedCollection::encode() const {
  return {{kName, ns.full()}, {"command", command}, {"$db", "admin"}};
}

ChangeShardedCollection ChangeShardedCollection::decode(DocumentView command) {
  const Fields fields(command, kName);
  return {Namespace::parse(fields.string(kName)), Document(fields.document("command"))};
}

Document CheckMetadata::encode() const {
  return {{kName, database},
          {"collection", collection},
          {"checkIndexes", check_indexes},
          {"$db", "admin"}};
}

CheckMetadata CheckMetadata::decode(DocumentView command) {
  const Fields fields(command, kName);
  return {std::string(fields.string(kName)), std::string(fields.string("collection")),
          fields.flag("checkIndexes")};
}

Document DropDatabase::encode() const {
  return {{kName, name}, {"version", version}, {"$db", "admin"}};
}

DropDatabase DropDatabase::decode(DocumentView command) {
  const Fields fields(command, kName);
  return {std::string(fields.string(kName)), fields.time("version")};
}

}  // namespace ostraca::cluster
