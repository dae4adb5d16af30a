#include "shard/index/audit.h"

#include "proto/hex.h"
#include "server/net/task.h"
#include "shard/index/entries.h"
#include "shard/index/stored_record.h"

namespace ostraca::shard {
namespace {

constexpr std::size_t kShownKeyBytes = 256;

void add_example(std::vector<Document>& examples, const Index* index, std::string_view key) {
  if (examples.size() == Audit::kMaxExamples) return;
  examples.push_back({{"indexName", index != nullptr ? Value(index->name) : Value()},
                      {"key", to_hex(key.substr(kTablePrefixSize, kShownKeyBytes))}});
}

class Auditor {
 public:
  Auditor(const Snapshot& snapshot, const Collection& collection)
      : snapshot_(snapshot), collection_(collection), reader_(snapshot, collection) {
    for (const Index& index : collection.indexes) {
      if (index.ready && index.table != collection.table) audit_.indexes.push_back({&index});
    }
    found_.resize(audit_.indexes.size());
  }

  Audit run(FunctionRef<void(DocumentView)> visit) {
    for (const auto record = scan(collection_.table); record->valid(); record->next()) {
      net::check_interrupt();
      ++audit_.records;
      const std::optional<DocumentView> document = sound_document([&] {
        reader_.take(*record);
        return true;
      });
      if (document && find_entries(trailing_record_id(record->key()), *document)) {
        visit(*document);
        claim_segments();
      } else {
        ++audit_.invalid_records;
        add_example(audit_.corrupt_records, nullptr, record->key());
      }
    }
    for (std::size_t at = 0; at < found_.size(); ++at)
      count_entries(audit_.indexes[at], found_[at]);
    if (collection_.segment_table != TableId{}) count_segments();
    snapshot_.require_live(collection_.table);
    return std::move(audit_);
  }

 private:
  std::unique_ptr<Cursor> scan(TableId table) const {
    return snapshot_.scan(table_prefix(table), table_end(table));
  }

  void count_segments() {
    for (const auto segment = scan(collection_.segment_table); segment->valid(); segment->next()) {
      net::check_interrupt();
      ++audit_.stray_segments;
    }
  }

  void claim_segments() {
    if (!reader_.is_segmented()) return;
    for (const LongArray& array : reader_.head().arrays) audit_.stray_segments -= array.segments;
  }

  // Of the record that `find` makes the reader hold. Empty if there is none, or it is damaged.
  std::optional<DocumentView> sound_document(FunctionRef<bool()> find) {
    try {
      return find() ? std::optional(reader_.validated()) : std::nullopt;
    } catch (const Error& error) {
      if (error.code() == ErrorCode::kSnapshotTooOld) throw;
      return std::nullopt;
    }
  }

  // False for a document that the index could not have taken.
  bool compute_keys(const Index& index, const RecordId& id, DocumentView document) {
    try {
      keys_.compute(index, id, document);
      return true;
    } catch (const Error&) {
      return false;
    }
  }

  bool find_entries(const RecordId& id, DocumentView document) {
    if (collection_.is_clustered() && id != collection_.clustered_id(document["_id"])) return false;
    for (std::size_t at = 0; at < found_.size(); ++at) {
      Audit::OfIndex& state = audit_.indexes[at];
      if (!compute_keys(*state.index, id, document)) return false;
      state.lacks_multikey |= (keys_.multikey_fields() & ~state.index->multikey_fields) != 0;
      for (const std::string_view key : keys_.keys()) {
        const bool is_there = snapshot_.get(key, value_);
        found_[at] += is_there ? 1 : 0;
        if (is_there && value_ == keys_.value()) continue;
        ++state.missing;
        add_example(audit_.missing_entries, state.index, key);
      }
    }
    return true;
  }

  // If an index has as many entries as the records have asked for, none needs looking up.
  void count_entries(Audit::OfIndex& state, std::int64_t found) {
    const Index& index = *state.index;
    for (const auto entry = scan(index.table); entry->valid(); entry->next()) {
      net::check_interrupt();
      ++state.entries;
    }
    snapshot_.require_live(index.table);
    if (state.entries == found) return;
    for (const auto entry = scan(index.table); entry->valid(); entry->next()) {
      net::check_interrupt();
      if (has_record(index, entry->key(), entry->value())) continue;
      ++state.extra;
      add_example(audit_.extra_entries, &index, entry->key());
    }
  }

  bool has_record(const Index& index, std::string_view key, std::string_view value) {
    const std::string_view holder = index.unique ? value : key;
    if (holder.size() < RecordId::kWordSize ||
        holder.size() - RecordId::kWordSize < RecordId::key_size(trailing_word(holder))) {
      return false;
    }
    const RecordId id = entry_record_id(index, key, value);
    const std::optional<DocumentView> document = sound_document([&] { return reader_.find(id); });
    return document && compute_keys(index, id, *document) && keys_.contains(key);
  }

  const Snapshot& snapshot_;
  const Collection& collection_;
  RecordReader reader_;
  Audit audit_;
  std::vector<std::int64_t> found_;  // For each index, the entries that some record has asked for.
  IndexKeys keys_;
  std::string value_;
};

}  // namespace

Audit audit_collection(const Snapshot& snapshot, const Collection& collection,
                       FunctionRef<void(DocumentView)> visit) {
  return Auditor(snapshot, collection).run(visit);
}

}  // namespace ostraca::shard
