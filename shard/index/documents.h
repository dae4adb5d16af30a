#pragma once

#include <optional>
#include <span>
#include <string>

#include "shard/index/dependence.h"
#include "shard/index/record_writing.h"
#include "shard/transaction/writer.h"

// Changing a document together with its index entries, inside a Writer step. The caller has checked
// the document's size, nesting and _id. Each may throw Error(DuplicateKey), or an error for a value
// that cannot be indexed, and may replace the entry's collection to mark an index multikey.
namespace ostraca::shard {

// Change streams hear only of a client's insert, and only that is refused as a duplicate by an
// index that is yet to be made unique: a copy from another shard must take the duplicates that
// exist.
enum class Origin : bool { kServer, kClient };

// Creates the collection if there is none, and then makes room in a capped one.
void insert_document(Writer& writer, const Namespace& name, DocumentView document,
                     Origin origin = Origin::kServer);

// For these the caller holds the record's lock, and has read `old_document` under it.
// The _id must be the same.
void replace_document(Writer& writer, const Namespace& name, const RecordId& id,
                      DocumentView old_document, DocumentView new_document, MayChange may_change,
                      Rewrite rewrite = Rewrite::kEverything);
void replace_document(Writer& writer, const Namespace& name, const RecordId& id,
                      DocumentView old_document, DocumentView new_document);
// Reads no segment but the last. No view reads the long arrays, and indexes_can_follow() holds.
void replace_document(Writer& writer, const Namespace& name, const RecordId& id,
                      LockedRecord& record, const UpdatedHead& updated, MayChange may_change);
void erase_document(Writer& writer, const Namespace& name, const RecordId& id,
                    DocumentView old_document);
// The same without the upkeep of a capped collection's size.
void erase_with_entries(Writer& writer, const Collection& collection, const RecordId& id,
                        DocumentView old_document);

// Writes the entries of a locked record in indexes that are being built. It may be repeated.
void backfill_document(Writer& writer, const Namespace& name, std::span<const TableId> indexes,
                       const RecordId& id, DocumentView document);

// Locks a record and reads its newest version into `value`; empty if there is no such record.
std::optional<DocumentView> lock_record(Writer& writer, const Collection& collection,
                                        const RecordId& id, std::string& value);

// The key of an _id in the collection's _id_ index, which is also the lock on that value.
std::string id_key(const Collection& collection, Value id);

// In a clustered collection these read nothing and give the place that the record would have. Its
// lock is then the one on the _id.
std::optional<RecordId> find_record_id(const Snapshot& snapshot, const Collection& collection,
                                       Value id);
// Takes the lock on the _id first, so the answer holds for the step. It does not lock the record.
std::optional<RecordId> find_record_id(Writer& writer, const Collection& collection, Value id);

}  // namespace ostraca::shard
