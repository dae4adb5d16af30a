#pragma once

#include <optional>
#include <string_view>

#include "shard/storage/keys.h"

// What a write set says for change streams, in its item of kind kEvents. An event names the record
// that it is about, and the new document is that record's put in the same write set. So whoever
// joins two write sets must not let a later put or erase replace one that an event names.
namespace ostraca {
class Namespace;
}

namespace ostraca::shard {

struct CatalogEntry;
struct Collection;
struct Placement;
struct View;

// Each event is this byte and then what its comment names.
enum class EventKind : std::uint8_t {
  kSubject,  // No event: an EventSubject for those that follow.
  kInsert,   // The record's id.
  kUpdate,   // The id, the old document if the subject keeps images, and the sized edits.
  kReplace,  // The id, and the old document if the subject keeps images.
  kDelete,   // The old document if the subject keeps images, or else its key.
  // The rest have a document of further fields for the event.
  kCreate,
  kCreateIndexes,
  kDropIndexes,
  kModify,
  kShardCollection,
  kRefineShardKey,
  kReshardCollection,
  kDrop,
  kDropDatabase,
  kRename,
  // These stand for an event for each row of a bucket (shard/bucket/description.h).
  kInsertBucket,  // The bucket's id, and its description.
  kUpdateBucket,  // A document with the new meta value, the description, and the sized edits.
  kDeleteBucket,  // The description.
};

struct EventSubject {
  std::string_view name;  // "database.collection", or a database.
  Uuid uuid;              // All zeros for a database or a view.
  TableId table{};
  bool keeps_images = false;
  DocumentView shard_key;  // Empty unless it is sharded.
  TableId segment_table{};
};

// Refers to the log's bytes.
struct LoggedEvent {
  EventKind kind{};
  EventSubject subject;
  RecordId record{};
  DocumentView document;  // The old one, its key, or the further fields.
  std::string_view edits;
  DocumentView new_document;  // Of a change that names no record. The edits refer to it.
};

// The shard key's fields and the _id.
void add_document_key(DocumentView document, DocumentView shard_key, Builder& out);

// Gathers the events of one write set. Commands report their changes of documents, so that
// migrations and clean-up make no events; the Writer reports changes of definitions.
class EventWriter {
 public:
  void add_insert(const CatalogEntry& entry, const RecordId& id);
  // `edits` are as server/query/update/edits.h writes them; with none, it is a replacement.
  void add_update(const CatalogEntry& entry, const RecordId& id, DocumentView old_document,
                  std::string_view edits);
  // The same for a time-series collection, whose measurements are no records. The second also takes
  // an excerpt of a document whose record the write set does not hold whole.
  void add_insert(const CatalogEntry& entry, const RecordId& bucket, DocumentView description);
  void add_update(const CatalogEntry& entry, DocumentView new_document, DocumentView old_document,
                  std::string_view edits);
  void add_delete(const CatalogEntry& entry, DocumentView old_document);
  // For all the rows of a bucket, which the description holds as it was.
  void add_bucket_update(const CatalogEntry& entry, DocumentView new_document,
                         DocumentView description, std::string_view edits);
  void add_bucket_delete(const CatalogEntry& entry, DocumentView description);

  // Each takes the entry as it was before. Of the shards that make the same change, only the
  // database's primary shard reports it.
  void add_definition(const CatalogEntry& entry, const Collection& next);
  // For a collMod that names these options, even if it changes none.
  void add_modification(const CatalogEntry& entry, DocumentView options);
  void add_placement(const CatalogEntry& entry, const Placement& next);
  void add_resharding(const CatalogEntry& entry, DocumentView description);
  void add_view(const CatalogEntry& entry, const View& next);
  void add_rename(const CatalogEntry& entry, const Namespace& to, const CatalogEntry& replaced);
  void add_drop(const CatalogEntry& entry);
  void add_database_drop(std::string_view database);

  std::string_view bytes() const { return bytes_.view(); }
  void truncate(std::size_t size);

 private:
  void begin(EventKind kind, const CatalogEntry& entry);
  void add_record(const RecordId& id);
  void end_update(const CatalogEntry& entry, DocumentView old_document, std::string_view edits);
  void add_subject(const EventSubject& subject);
  void add_details(EventKind kind, const Collection& collection, DocumentView details);
  void add_details(EventKind kind, const EventSubject& subject, DocumentView details);
  void add_index_changes(const Collection* before, const Collection& after);

  Buffer bytes_;
  std::optional<TableId> current_table_;  // Of the last subject, if documents may share it.
};

// Reads what an EventWriter wrote, or several one after another.
class EventReader {
 public:
  explicit EventReader(std::string_view bytes) : reader_(bytes) {}

  // Null at the end. It lasts until the next call.
  const LoggedEvent* next();

 private:
  RecordId take_record();
  DocumentView take_document();

  ByteReader reader_;
  LoggedEvent event_;
};

}  // namespace ostraca::shard
