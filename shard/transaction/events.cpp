#include "shard/transaction/events.h"

#include <algorithm>

#include "proto/error.h"
#include "proto/structure.h"
#include "shard/catalog/catalog.h"
#include "shard/storage/segments.h"

namespace ostraca::shard {
namespace {

// Enough for a subject and one small event.
constexpr std::size_t kFirstBytes = 160;

// A replica set that is no shard has been told of no placement.
bool reports_definitions(const CatalogEntry& entry) {
  const DatabasePlacement& database = entry.database;
  return database.primary || database.dropping ||
         (database.version == ClusterTime() && !entry.placement);
}

bool has_ready(const Collection* collection, const Index& wanted) {
  return collection != nullptr && std::ranges::any_of(collection->indexes, [&](const Index& index) {
           return index.table == wanted.table && index.ready;
         });
}

Document describe(DocumentView operation) { return {{"operationDescription", operation}}; }

Document describe_creation(const Collection& collection) {
  Builder out;
  out.open_document("operationDescription").add_all(collection.options);
  if (collection.options.has("timeseries")) return out.close().add("nsType", "timeseries").finish();
  if (!collection.is_clustered()) out.add("idIndex", collection.id_index().spec);
  return out.close().add("nsType", "collection").finish();
}

}  // namespace

void add_document_key(DocumentView document, DocumentView shard_key, Builder& out) {
  for (const Element& field : shard_key) out.add(field.name, find_at(document, field.name));
  if (!shard_key.has("_id")) out.add("_id", document["_id"]);
}

void EventWriter::add_insert(const CatalogEntry& entry, const RecordId& id) {
  begin(EventKind::kInsert, entry);
  add_record(id);
}

void EventWriter::add_update(const CatalogEntry& entry, const RecordId& id,
                             DocumentView old_document, std::string_view edits) {
  begin(edits.empty() ? EventKind::kReplace : EventKind::kUpdate, entry);
  add_record(id);
  end_update(entry, old_document, edits);
}

void EventWriter::add_insert(const CatalogEntry& entry, const RecordId& bucket,
                             DocumentView description) {
  begin(EventKind::kInsertBucket, entry);
  add_record(bucket);
  bytes_.append(description.bytes());
}

void EventWriter::add_update(const CatalogEntry& entry, DocumentView new_document,
                             DocumentView old_document, std::string_view edits) {
  begin(edits.empty() ? EventKind::kReplace : EventKind::kUpdate, entry);
  add_record({});
  bytes_.append(new_document.bytes());
  end_update(entry, old_document, edits);
}

void EventWriter::end_update(const CatalogEntry& entry, DocumentView old_document,
                             std::string_view edits) {
  if (entry.collection->keeps_images()) bytes_.append(old_document.bytes());
  if (!edits.empty()) bytes_.put_sized(edits);
}

void EventWriter::add_delete(const CatalogEntry& entry, DocumentView old_document) {
  begin(EventKind::kDelete, entry);
  if (entry.collection->keeps_images()) return bytes_.append(old_document.bytes());
  Builder key;
  add_document_key(old_document, entry.sharded() ? entry.placement->key->pattern() : DocumentView(),
                   key);
  bytes_.append(key.finish_view().bytes());
}

void EventWriter::add_bucket_update(const CatalogEntry& entry, DocumentView new_document,
                                    DocumentView description, std::string_view edits) {
  begin(EventKind::kUpdateBucket, entry);
  bytes_.append(new_document.bytes());
  bytes_.append(description.bytes());
  bytes_.put_sized(edits);
}

void EventWriter::add_bucket_delete(const CatalogEntry& entry, DocumentView description) {
  begin(EventKind::kDeleteBucket, entry);
  bytes_.append(description.bytes());
}

void EventWriter::add_definition(const CatalogEntry& entry, const Collection& next) {
  current_table_.reset();
  if (!reports_definitions(entry)) return;
  const Collection* before = entry.collection.get();
  if (before == nullptr) add_details(EventKind::kCreate, next, describe_creation(next));
  add_index_changes(before, next);
}

void EventWriter::add_index_changes(const Collection* before, const Collection& after) {
  Builder created;
  for (const Index& index : std::span(after.indexes).subspan(1)) {
    if (index.ready && !has_ready(before, index)) created.push(index.spec);
  }
  if (!created.empty()) {
    add_details(EventKind::kCreateIndexes, after,
                describe(Document{{"indexes", created.finish_array()}}));
  }
  if (before == nullptr) return;
  for (const Index& index : before->indexes) {
    if (!index.ready || has_ready(&after, index)) continue;
    add_details(EventKind::kDropIndexes, after, describe(Document{{"indexes", Array{index.spec}}}));
  }
}

void EventWriter::add_modification(const CatalogEntry& entry, DocumentView options) {
  if (!reports_definitions(entry)) return;
  const Collection& before = *entry.collection;
  Builder details;
  details.add("operationDescription", options);
  details.open_document("stateBeforeChange").open_document("collectionOptions");
  details.add("uuid", before.uuid).add_all(before.options).close().close();
  add_details(EventKind::kModify, before, details.finish_view());
}

void EventWriter::add_placement(const CatalogEntry& entry, const Placement& next) {
  current_table_.reset();
  if (!entry.database.primary || !entry.collection || !next.key) return;
  const DocumentView key = next.key->pattern();
  if (entry.sharded()) {
    if (entry.placement->key == next.key) return;
    const Document keys{{"shardKey", key}, {"oldShardKey", entry.placement->key->pattern()}};
    return add_details(EventKind::kRefineShardKey, *entry.collection, describe(keys));
  }
  const auto enforces_key = [key](const Index& index) {
    return index.spec["unique"].truthy() && equal(index.key_pattern(), key);
  };
  const Document operation{{"shardKey", key},
                           {"unique", std::ranges::any_of(entry.collection->indexes, enforces_key)},
                           {"presplitHashedZones", false}};
  add_details(EventKind::kShardCollection, *entry.collection, describe(operation));
}

void EventWriter::add_resharding(const CatalogEntry& entry, DocumentView description) {
  if (!entry.database.primary || !entry.collection) return;
  add_details(EventKind::kReshardCollection, *entry.collection, describe(description));
}

void EventWriter::add_view(const CatalogEntry& entry, const View& next) {
  Builder details;
  details.add("operationDescription", next.options);
  if (!entry.view) details.add("nsType", "view");
  add_details(entry.view ? EventKind::kModify : EventKind::kCreate,
              EventSubject{.name = next.name.full()}, details.finish_view());
}

void EventWriter::add_rename(const CatalogEntry& entry, const Namespace& to,
                             const CatalogEntry& replaced) {
  if (!reports_definitions(entry)) return;
  const Document operation{
      {"to", Document{{"db", to.database()}, {"coll", to.collection()}}},
      {"dropTarget", replaced.collection ? Value(replaced.collection->uuid) : Value()}};
  add_details(EventKind::kRename, *entry.collection, operation);
}

void EventWriter::add_drop(const CatalogEntry& entry) {
  if (entry.view) add_details(EventKind::kDrop, EventSubject{.name = entry.view->name.full()}, {});
  if (!entry.collection || !reports_definitions(entry)) return;
  add_details(EventKind::kDrop, *entry.collection, {});
}

void EventWriter::add_database_drop(std::string_view database) {
  add_details(EventKind::kDropDatabase, EventSubject{.name = database}, {});
}

void EventWriter::truncate(std::size_t size) {
  bytes_.truncate(size);
  current_table_.reset();
}

void EventWriter::begin(EventKind kind, const CatalogEntry& entry) {
  const Collection& collection = *entry.collection;
  if (current_table_ != collection.table) {
    add_subject({collection.name.full(), collection.uuid, collection.table,
                 collection.keeps_images(),
                 entry.sharded() ? entry.placement->key->pattern() : DocumentView(),
                 collection.segment_table});
    current_table_ = collection.table;
  }
  bytes_.put(kind);
}

void EventWriter::add_record(const RecordId& id) {
  bytes_.put(id.word());
  if (id.is_key()) bytes_.append(id.key());
}

void EventWriter::add_subject(const EventSubject& subject) {
  current_table_.reset();
  bytes_.reserve(kFirstBytes);
  bytes_.put(EventKind::kSubject);
  bytes_.put_sized(subject.name);
  bytes_.put(subject.uuid);
  bytes_.put(subject.table);
  bytes_.put(subject.keeps_images);
  bytes_.append(subject.shard_key.bytes());
  bytes_.put(subject.segment_table);
}

void EventWriter::add_details(EventKind kind, const Collection& collection, DocumentView details) {
  add_details(kind, EventSubject{.name = collection.name.full(), .uuid = collection.uuid}, details);
}

void EventWriter::add_details(EventKind kind, const EventSubject& subject, DocumentView details) {
  add_subject(subject);
  bytes_.put(kind);
  bytes_.append(details.bytes());
}

const LoggedEvent* EventReader::next() {
  if (reader_.done()) return nullptr;
  auto kind = reader_.get<EventKind>();
  if (kind == EventKind::kSubject) {
    event_.subject = {reader_.get_sized(),    reader_.get<Uuid>(),
                      reader_.get<TableId>(), reader_.get<std::uint8_t>() != 0,
                      take_document(),        reader_.get<TableId>()};
    kind = reader_.get<EventKind>();
  }
  if (kind == EventKind::kSubject || kind > EventKind::kDeleteBucket) {
    fail(ErrorCode::kUnsupportedFormat, "The log holds an event of an unknown kind");
  }
  event_.kind = kind;
  const bool names_record = kind < EventKind::kDelete;
  const bool has_image = kind != EventKind::kInsert && event_.subject.keeps_images;
  event_.record = names_record || kind == EventKind::kInsertBucket ? take_record() : RecordId{};
  const bool is_inline =
      names_record ? event_.record == RecordId{} : kind == EventKind::kUpdateBucket;
  event_.new_document = is_inline ? take_document() : DocumentView();
  event_.document = !names_record || has_image ? take_document() : DocumentView();
  const bool has_edits = kind == EventKind::kUpdate || kind == EventKind::kUpdateBucket;
  event_.edits = has_edits ? reader_.get_sized() : std::string_view();
  return &event_;
}

RecordId EventReader::take_record() {
  const auto word = reader_.get<std::uint64_t>();
  const std::size_t size = RecordId::key_size(word);
  return size == 0 ? RecordId(word) : RecordId::of_key(reader_.take(size));
}

DocumentView EventReader::take_document() { return take_sound_document(reader_); }

}  // namespace ostraca::shard
