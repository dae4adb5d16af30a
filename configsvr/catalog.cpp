#include "configsvr/catalog.h"

#include "proto/fields.h"
#include "server/clock.h"
#include "server/query/environment.h"
#include "server/query/pipeline/sort_pattern.h"
#include "shard/index/documents.h"
#include "shard/index/spec.h"
#include "shard/index/stored_record.h"
#include "shard/planner/records.h"
#include "shard/storage/store.h"

namespace ostraca::configsvr {
namespace {

// In the order of Table.
constexpr std::string_view kTableNames[] = {"version",    "shards",   "databases", "collections",
                                            "chunks",     "settings", "changelog", "mongos",
                                            "operations", "tags",     "actionlog"};
struct TableIndex {
  Table table;
  std::string_view first;
  std::string_view second;
};
constexpr TableIndex kIndexes[] = {{Table::kChunks, "uuid", "min"},
                                   {Table::kChunks, "uuid", "lastmod"},
                                   {Table::kTags, "ns", "min"}};
constexpr std::int32_t kVersionId = 1;
// Most scans want one document, so the first batch is short.
constexpr std::size_t kFirstBatchRecords = 1;

Namespace name_of(Table table) { return {"config", kTableNames[static_cast<std::size_t>(table)]}; }

template <class Entry>
std::vector<Entry> decode_all(const CatalogView& view, Table table, DocumentView filter = {}) {
  std::vector<Entry> entries;
  view.scan(table, filter, {}, [&entries](DocumentView document) {
    entries.push_back(Entry::decode(document));
    return true;
  });
  return entries;
}

template <class Entry>
std::optional<Entry> decode_one(const CatalogView& view, Table table, Value id) {
  const std::optional<Document> document = view.get(table, id);
  return document ? std::optional(Entry::decode(*document)) : std::nullopt;
}

shard::Collection new_table(shard::Writer& writer, const Namespace& name) {
  shard::Collection collection = writer.new_collection(name);
  for (const auto& [table, first, second] : kIndexes) {
    if (name != name_of(table)) continue;
    const Document spec{{"key", Document{{first, 1}, {second, 1}}},
                        {"name", fmt::format("{}_1_{}_1", first, second)}};
    collection.indexes.emplace_back(shard::normalize_index_spec(spec), writer.new_table());
  }
  return collection;
}

}  // namespace

CatalogView::CatalogView(const shard::Engine& engine)
    : engine_(engine), snapshot_(engine.store().latest()) {}

std::shared_ptr<const shard::Collection> CatalogView::definition(Table table) const {
  const Namespace name = name_of(table);
  const shard::CatalogEntry entry = engine_.catalog().find(name);
  if (entry.changed_at <= snapshot_.time()) return entry.collection;
  return shard::Catalog::read(snapshot_, name).collection;
}

std::optional<Document> CatalogView::get(Table table, Value id) const {
  const auto collection = definition(table);
  if (!collection) return std::nullopt;
  const std::optional<shard::RecordId> record = shard::find_record_id(snapshot_, *collection, id);
  shard::RecordReader reader(snapshot_, *collection);
  if (!record || !reader.find(*record)) return {};
  return Document(reader.whole());
}

void CatalogView::scan(Table table, DocumentView filter, DocumentView sort,
                       FunctionRef<bool(DocumentView)> visit) const {
  const auto collection = definition(table);
  if (!collection) return;
  std::optional<query::SortPattern> order;
  if (!sort.empty()) order.emplace(sort, nullptr);
  const shard::RecordSearch search{.filter = query::parse_filter(filter, {}),
                                   .sort = order ? &*order : nullptr};
  shard::RecordStream records = shard::find_records(snapshot_, collection, search);
  for (auto batch = records.next(kFirstBatchRecords); !batch.empty(); batch = records.next()) {
    for (const shard::Record& record : batch) {
      if (!visit(record.document)) return;
    }
  }
}

std::vector<Document> CatalogView::find(Table table, DocumentView filter) const {
  std::vector<Document> found;
  scan(table, filter, {}, [&found](DocumentView document) {
    found.emplace_back(document);
    return true;
  });
  return found;
}

std::int64_t CatalogView::count(Table table) const {
  const auto collection = definition(table);
  return collection ? collection->totals->documents.load() : 0;
}

ObjectId CatalogView::cluster_id() const {
  const Document version = get(Table::kVersion, kVersionId).value_or(Document());
  return Fields(version, "config.version").required("clusterId", Type::kObjectId).as_object_id();
}

std::vector<ShardEntry> CatalogView::shards() const {
  return decode_all<ShardEntry>(*this, Table::kShards);
}

ShardEntry CatalogView::require_shard(std::string_view name) const {
  std::optional<ShardEntry> entry = decode_one<ShardEntry>(*this, Table::kShards, name);
  if (!entry) fail(ErrorCode::kShardNotFound, "Shard {} not found", name);
  return std::move(*entry);
}

std::vector<ShardEntry> CatalogView::open_shards() const {
  std::vector<ShardEntry> open = shards();
  std::erase_if(open, [](const ShardEntry& shard) { return shard.draining; });
  return open;
}

ShardEntry CatalogView::require_open_shard(std::string_view name) const {
  ShardEntry entry = require_shard(name);
  if (entry.draining) fail(ErrorCode::kShardNotFound, "The shard {} is being removed", name);
  return entry;
}

std::vector<DatabaseEntry> CatalogView::databases() const {
  return decode_all<DatabaseEntry>(*this, Table::kDatabases);
}

std::optional<DatabaseEntry> CatalogView::database(std::string_view name) const {
  return decode_one<DatabaseEntry>(*this, Table::kDatabases, name);
}

DatabaseEntry CatalogView::require_database(std::string_view name) const {
  std::optional<DatabaseEntry> entry = database(name);
  if (!entry) fail(ErrorCode::kNamespaceNotFound, "database {} not found", name);
  return std::move(*entry);
}

std::vector<CollectionEntry> CatalogView::collections_of(std::string_view database) const {
  return decode_all<CollectionEntry>(*this, Table::kCollections,
                                     Document{{"_id", names_within(database)}});
}

std::optional<CollectionEntry> CatalogView::collection(const Namespace& ns) const {
  return decode_one<CollectionEntry>(*this, Table::kCollections, ns.full());
}

CollectionEntry CatalogView::require_collection(const Namespace& ns) const {
  std::optional<CollectionEntry> entry = collection(ns);
  if (entry) return std::move(*entry);
  require_database(ns.database());
  fail(ErrorCode::kNamespaceNotSharded, "collection {} is not sharded", ns.full());
}

CollectionEntry CatalogView::require_sharded(const Namespace& ns) const {
  CollectionEntry entry = require_collection(ns);
  if (!entry.unsplittable) return entry;
  fail(ErrorCode::kNamespaceNotSharded, "collection {} is not sharded", ns.full());
}

ChunkEntry CatalogView::last_chunk(const Uuid& collection, DocumentView condition) const {
  std::optional<ChunkEntry> last;
  scan(Table::kChunks, Document{{"uuid", collection}, {"min", condition}}, Document{{"min", -1}},
       [&last](DocumentView chunk) {
         last = ChunkEntry::decode(chunk);
         return false;
       });
  if (!last) fail(ErrorCode::kBadValue, "no chunk holds that range");
  return std::move(*last);
}

ChunkEntry CatalogView::chunk_at(const Uuid& collection, DocumentView bound) const {
  return last_chunk(collection, Document{{"$lte", bound}});
}

ChunkEntry CatalogView::chunk_below(const Uuid& collection, DocumentView bound) const {
  return last_chunk(collection, Document{{"$lt", bound}});
}

std::optional<shard::Record> CatalogEdit::lock_record(const Namespace& name, Value id) {
  const shard::CatalogEntry& entry = writer_.open(name);
  if (!entry.collection) return std::nullopt;
  const auto record = shard::find_record_id(writer_, *entry.collection, id);
  if (!record) return std::nullopt;
  const auto document = shard::lock_record(writer_, *entry.collection, *record, value_);
  if (!document) return std::nullopt;
  return shard::Record{*record, *document};
}

void CatalogEdit::set(Table table, DocumentView fields) {
  if (!update(table, fields)) shard::insert_document(writer_, name_of(table), fields);
}

bool CatalogEdit::update(Table table, DocumentView fields) {
  const Namespace name = name_of(table);
  const auto record = lock_record(name, fields["_id"]);
  if (!record) return false;
  const auto& [id, stored] = *record;
  shard::replace_document(writer_, name, id, stored, merged(stored, fields));
  return true;
}

void CatalogEdit::erase(Table table, Value id) {
  const Namespace name = name_of(table);
  if (const auto record = lock_record(name, id)) {
    shard::erase_document(writer_, name, record->id, record->document);
  }
}

void CatalogEdit::initialize() {
  for (const std::string_view table : kTableNames) {
    const Namespace name("config", table);
    if (!writer_.open(name).collection) writer_.set_collection(new_table(writer_, name));
  }
  const Namespace version = name_of(Table::kVersion);
  if (lock_record(version, kVersionId)) return;
  shard::insert_document(writer_, version,
                         Document{{"_id", kVersionId}, {"clusterId", ObjectId::generate()}});
}

ClusterTime CatalogEdit::tick() { return writer_.engine().clock().tick(); }

Document merged(DocumentView stored, DocumentView fields) {
  Builder out;
  out.add_all(fields);
  for (const auto& [name, value] : stored) {
    if (!fields.has(name)) out.add(name, value);
  }
  return out.finish();
}

Document names_within(std::string_view database) {
  // The slash follows the dot in ASCII.
  return {{"$gt", fmt::format("{}.", database)}, {"$lt", fmt::format("{}/", database)}};
}

Document log_entry(std::string_view what, std::string_view ns, DocumentView details) {
  return {{"_id", ObjectId::generate()},
          {"time", Date::now()},
          {"what", what},
          {"ns", ns},
          {"details", details}};
}

std::unique_ptr<shard::ChangedRecords> watch_table(shard::Engine& engine, Table table) {
  const Namespace name = name_of(table);
  return engine.watch_records(engine.catalog().find(name).require_collection(name).table);
}

void edit_catalog(shard::Engine& engine, FunctionRef<void(CatalogEdit&)> change) {
  Stamp last_write;
  shard::Writer writer(engine, last_write);
  CatalogEdit edit(writer);
  writer.run([&] { change(edit); });
  engine.wait(last_write);
}

void erase_matching(shard::Engine& engine, Table table, DocumentView filter, std::int64_t limit) {
  std::vector<OwnedValue> ids;
  CatalogView(engine).scan(table, filter, {}, [&](DocumentView document) {
    ids.emplace_back(document["_id"]);
    return std::ssize(ids) < limit;
  });
  Stamp last_write;
  shard::Writer writer(engine, last_write);
  CatalogEdit edit(writer);
  writer.run(ids.size(), [&](std::size_t i) { edit.erase(table, ids[i]); });
  engine.wait(last_write);
}

}  // namespace ostraca::configsvr
