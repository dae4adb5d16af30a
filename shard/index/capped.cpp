#include "shard/index/capped.h"

#include "shard/index/documents.h"
#include "shard/index/stored_record.h"
#include "shard/transaction/write_set.h"

namespace ostraca::shard {
namespace {

// After collMod has lowered a limit, each insert goes this far towards it.
constexpr int kMaxTrimmedDocuments = 8192;
constexpr std::int64_t kMaxTrimmedBytes = std::int64_t{16} << 20;

}  // namespace

CappedSize::CappedSize(Writer& writer, const Namespace& name)
    : writer_(writer), name_(name), collection_(writer.open(name).collection) {
  if (writer.in_transaction()) {
    fail(ErrorCode::kOperationNotSupportedInTransaction,
         "A transaction cannot write to the capped collection {}", name.full());
  }
  const std::string key = table_prefix(collection_->cap_table);
  writer.lock(key);
  if (std::string value; writer.read(key, value)) {
    row_ = decode_as<Row>(value);
  } else {
    // Nothing has been written since it became capped, and all before that has been applied.
    row_ = {collection_->totals->documents, collection_->totals->bytes};
  }
}

void CappedSize::add(std::int64_t documents, std::int64_t bytes) {
  row_.documents += documents;
  row_.bytes += bytes;
}

bool CappedSize::trim() {
  const std::int64_t max_bytes = collection_->options["size"].to_long();
  const Value max = collection_->options["max"];
  const std::int64_t max_documents = max.is_missing() ? INT64_MAX : max.to_long();
  const std::int64_t bytes_before = row_.bytes;
  LockedRecord record(writer_);
  for (int trimmed = 0; row_.documents > 1; ++trimmed) {
    if (row_.bytes <= max_bytes && row_.documents <= max_documents) break;
    if (trimmed == kMaxTrimmedDocuments || bytes_before - row_.bytes >= kMaxTrimmedBytes) {
      return true;
    }
    if (!lock_oldest(record)) break;
    const DocumentView document = record.whole();
    erase_with_entries(writer_, *collection_, RecordId{row_.oldest++}, document);
    writer_.events().add_delete(writer_.open(name_), document);
    add(-1, -static_cast<std::int64_t>(document.byte_size()));
  }
  return false;
}

// The row's lock keeps all the records as they are.
bool CappedSize::lock_oldest(LockedRecord& record) {
  const TableId table = collection_->table;
  const std::string key = record_key(table, RecordId{row_.oldest});
  if (record.lock(*collection_, RecordId{row_.oldest})) return true;
  const auto next = writer_.snapshot().scan(key, table_end(table));
  if (!next->valid()) return false;
  row_.oldest = static_cast<std::uint64_t>(trailing_record_id(next->key()));
  return record.lock(*collection_, RecordId{row_.oldest});
}

void CappedSize::save() { writer_.put(table_prefix(collection_->cap_table), bytes_of(row_)); }

}  // namespace ostraca::shard
