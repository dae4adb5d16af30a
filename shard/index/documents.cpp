#include "shard/index/documents.h"

#include <algorithm>

#include "shard/index/capped.h"
#include "shard/index/entries.h"
#include "shard/index/rollups.h"

namespace ostraca::shard {
namespace {

constexpr std::size_t kMaxKeptScratchBytes = std::size_t{64} << 10;
constexpr std::size_t kMaxClusteredKeyBytes = std::size_t{8} << 20;
constexpr ErrorCode kClusteredKeyTooLong{5894900};

struct Scratch {
  IndexKeys old_keys;
  IndexKeys new_keys;
  std::string value;
};

// Borrowed rather than used in place, since a step may suspend and let another fiber in.
thread_local std::unique_ptr<Scratch> spare_scratch;

// Changes one record's entries, an index at a time.
class EntryWriter {
 public:
  EntryWriter(Writer& writer, const Collection& collection, const RecordId& id,
              Origin origin = Origin::kClient)
      : writer_(writer),
        collection_(collection),
        id_(id),
        origin_(origin),
        scratch_(spare_scratch ? std::move(spare_scratch) : std::make_unique<Scratch>()) {}
  ~EntryWriter() {
    const std::size_t bytes =
        scratch_->old_keys.capacity_bytes() + scratch_->new_keys.capacity_bytes();
    if (bytes <= kMaxKeptScratchBytes) spare_scratch = std::move(scratch_);
  }
  EntryWriter(const EntryWriter&) = delete;
  EntryWriter& operator=(const EntryWriter&) = delete;

  void insert(const Index& index, DocumentView document) {
    compute_new_keys(index, document);
    for (const std::string_view key : scratch_->new_keys.keys()) put_entry(index, key, document);
  }

  void replace(const Index& index, DocumentView old_document, DocumentView new_document) {
    compute_new_keys(index, new_document);
    compute_old_keys(index, old_document);
    for (const std::string_view key : scratch_->old_keys.keys()) {
      if (!scratch_->new_keys.contains(key)) erase_entry(index, key);
    }
    const bool same_value = scratch_->old_keys.value() == scratch_->new_keys.value();
    for (const std::string_view key : scratch_->new_keys.keys()) {
      if (!same_value || !scratch_->old_keys.contains(key)) put_entry(index, key, new_document);
    }
  }

  void erase(const Index& index, DocumentView document) {
    compute_old_keys(index, document);
    for (const std::string_view key : scratch_->old_keys.keys()) erase_entry(index, key);
  }

  // In the same step as the entries, so that no reader has the one without the other.
  void publish_multikey() {
    if (changed_) writer_.set_collection(std::move(*changed_));
  }

 private:
  void compute_new_keys(const Index& index, DocumentView document) {
    scratch_->new_keys.compute(index, id_, document);
    const std::uint32_t multikey = scratch_->new_keys.multikey_fields();
    if ((multikey & ~index.multikey_fields) == 0) return;
    if (!changed_) changed_ = std::make_unique<Collection>(collection_);
    changed_->indexes[&index - collection_.indexes.data()].multikey_fields |= multikey;
  }

  void compute_old_keys(const Index& index, DocumentView document) {
    try {
      scratch_->old_keys.compute(index, id_, document);
    } catch (const Error&) {
      if (index.ready) throw;
      // The document is older than the index and cannot be indexed, so it has no entries.
      scratch_->old_keys = IndexKeys();
    }
  }

  std::optional<RecordId> lock_holder(std::string_view unique_key) {
    writer_.lock(unique_key);
    if (!writer_.read(unique_key, scratch_->value)) return std::nullopt;
    return trailing_record_id(scratch_->value);
  }

  void put_entry(const Index& index, std::string_view key, DocumentView document) {
    if (index.unique && lock_holder(key).value_or(id_) != id_) {
      throw duplicate_key_error(collection_.name, index, document, key);
    }
    if (index.prepare_unique && !had_key(key)) refuse_duplicate(index, key, document);
    writer_.put(key, scratch_->new_keys.value());
  }

  bool had_key(std::string_view key) {
    writer_.lock(key);
    return writer_.read(key, scratch_->value);
  }

  void refuse_duplicate(const Index& index, std::string_view key, DocumentView document) {
    const std::string fields(without_record_id(key));
    writer_.lock_prefix(fields);
    if (!index.ready || (origin_ == Origin::kServer && !index.is_converted())) return;
    if (!writer_.snapshot().scan(fields, fields + kAfterAnyField)->valid()) return;
    throw duplicate_key_error(collection_.name, index, document, fields);
  }

  void erase_entry(const Index& index, std::string_view key) {
    if (index.unique) {
      writer_.lock(key);
      // Until the build has reached this record, the entry may be that of a duplicate.
      if (!index.ready && lock_holder(key) != id_) return;
    }
    writer_.erase(key);
  }

  Writer& writer_;
  const Collection& collection_;
  RecordId id_;
  Origin origin_;
  std::unique_ptr<Scratch> scratch_;
  std::unique_ptr<Collection> changed_;
};

const Collection& open_existing(Writer& writer, const Namespace& name) {
  const CatalogEntry& entry = writer.open(name);
  INVARIANT(entry.collection != nullptr);
  return *entry.collection;
}

// All but a clustered index, which is the records themselves.
std::span<const Index> indexes_with_entries(const Collection& collection) {
  return std::span(collection.indexes).subspan(collection.is_clustered() ? 1 : 0);
}

void claim_clustered_id(Writer& writer, const Collection& collection, DocumentView document) {
  const RecordId id = collection.clustered_id(document["_id"]);
  // The first byte is the type.
  if (id.key().size() - 1 > kMaxClusteredKeyBytes) {
    fail(kClusteredKeyTooLong, "The _id in a clustered collection may take at most {} bytes",
         kMaxClusteredKeyBytes);
  }
  const std::string key = record_key(collection.table, id);
  writer.lock(key);
  if (std::string record; writer.read(key, record)) {
    throw duplicate_key_error(collection.name, collection.id_index(), document,
                              without_record_id(key));
  }
}

RecordId insert_with_entries(Writer& writer, const Collection& collection, DocumentView document,
                             Origin origin) {
  if (collection.is_clustered()) claim_clustered_id(writer, collection, document);
  RecordId id = insert_record(writer, collection, document);
  update_rollups(writer, collection, id, std::nullopt, document);
  EntryWriter entries(writer, collection, id, origin);
  for (const Index& index : indexes_with_entries(collection)) entries.insert(index, document);
  entries.publish_multikey();
  return id;
}

std::int64_t size_of(DocumentView document) { return std::ssize(document.bytes()); }

void note_capped_change(Writer& writer, const Namespace& name, int documents, std::int64_t bytes) {
  CappedSize size(writer, name);
  size.add(documents, bytes);
  size.save();
}

}  // namespace

void insert_document(Writer& writer, const Namespace& name, DocumentView document, Origin origin) {
  const CatalogEntry& entry = writer.open(name);
  if (!entry.collection) writer.set_collection(writer.new_collection(name));
  std::optional<CappedSize> size;
  if (entry.collection->is_capped()) size.emplace(writer, name);
  const RecordId id = insert_with_entries(writer, *entry.collection, document, origin);
  if (origin == Origin::kClient) writer.events().add_insert(entry, id);
  if (!size) return;
  size->add(1, size_of(document));
  size->trim();
  size->save();
}

void replace_document(Writer& writer, const Namespace& name, const RecordId& id,
                      DocumentView old_document, DocumentView new_document, MayChange may_change,
                      Rewrite rewrite) {
  const Collection& collection = open_existing(writer, name);
  if (collection.is_capped()) {
    note_capped_change(writer, name, 0, size_of(new_document) - size_of(old_document));
  }
  update_rollups(writer, collection, id, old_document, new_document);
  replace_record(writer, collection, id, old_document, new_document, rewrite);
  EntryWriter entries(writer, collection, id);
  for (const Index& index : std::span(collection.indexes).subspan(1)) {
    if (depends_on(index, may_change)) entries.replace(index, old_document, new_document);
  }
  // An equal _id may still be of another type, which the entry notes.
  if (!old_document["_id"].identical(new_document["_id"]) && !collection.is_clustered()) {
    entries.replace(collection.id_index(), old_document, new_document);
  }
  entries.publish_multikey();
}

void replace_document(Writer& writer, const Namespace& name, const RecordId& id,
                      DocumentView old_document, DocumentView new_document) {
  replace_document(
      writer, name, id, old_document, new_document, [](const query::FieldPath&) { return true; },
      Rewrite::kChangedSegments);
}

void replace_document(Writer& writer, const Namespace& name, const RecordId& id,
                      LockedRecord& record, const UpdatedHead& updated, MayChange may_change) {
  const Collection& collection = open_existing(writer, name);
  const Head& before = record.head();
  const Head& after = updated.head();
  if (collection.is_capped()) {
    note_capped_change(writer, name, 0, size_of(updated.updated()) - size_of(before.skeleton));
  }
  update_rollups(writer, collection, id, before.skeleton, after.skeleton);
  replace_head(writer, collection, id, record, updated);
  EntryWriter entries(writer, collection, id);
  for (const Index& index : std::span(collection.indexes).subspan(1)) {
    if (!depends_on(index, may_change)) continue;
    const auto read = std::ranges::find_if(
        after.arrays, [&index](const LongArray& array) { return reads_array(index, array); });
    if (read == after.arrays.end()) {
      entries.replace(index, before.skeleton, after.skeleton);
    } else if (read->size() != before.find(read->path)->size()) {
      entries.insert(index, updated.updated());
    }
  }
  entries.publish_multikey();
}

void erase_document(Writer& writer, const Namespace& name, const RecordId& id,
                    DocumentView old_document) {
  const Collection& collection = open_existing(writer, name);
  if (collection.is_capped()) note_capped_change(writer, name, -1, -size_of(old_document));
  erase_with_entries(writer, collection, id, old_document);
}

void erase_with_entries(Writer& writer, const Collection& collection, const RecordId& id,
                        DocumentView old_document) {
  update_rollups(writer, collection, id, old_document, std::nullopt);
  erase_record(writer, collection, id, old_document);
  EntryWriter entries(writer, collection, id);
  for (const Index& index : indexes_with_entries(collection)) entries.erase(index, old_document);
}

void backfill_document(Writer& writer, const Namespace& name, std::span<const TableId> indexes,
                       const RecordId& id, DocumentView document) {
  const Collection& collection = open_existing(writer, name);
  EntryWriter entries(writer, collection, id);
  for (const Index& index : collection.indexes) {
    if (std::ranges::count(indexes, index.table) != 0) entries.insert(index, document);
  }
  entries.publish_multikey();
}

std::optional<DocumentView> lock_record(Writer& writer, const Collection& collection,
                                        const RecordId& id, std::string& value) {
  LockedRecord record(writer);
  if (!record.lock(collection, id)) return std::nullopt;
  value = record.whole().bytes();
  return DocumentView(value.data());
}

std::string id_key(const Collection& collection, Value id) {
  std::string key = table_prefix(collection.id_index().table);
  append_key(key, id, Direction::kAscending, collection.id_index().collator);
  return key;
}

std::optional<RecordId> find_record_id(const Snapshot& snapshot, const Collection& collection,
                                       Value id) {
  if (collection.is_clustered()) return collection.clustered_id(id);
  std::string value;
  if (!snapshot.get(id_key(collection, id), value)) return std::nullopt;
  return trailing_record_id(value);
}

std::optional<RecordId> find_record_id(Writer& writer, const Collection& collection, Value id) {
  if (collection.is_clustered()) return collection.clustered_id(id);
  const std::string key = id_key(collection, id);
  writer.lock(key);
  std::string value;
  if (!writer.read(key, value)) return std::nullopt;
  return trailing_record_id(value);
}

}  // namespace ostraca::shard
