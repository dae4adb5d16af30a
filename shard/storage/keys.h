#pragma once

#include <array>
#include <string>
#include <string_view>

#include "proto/document.h"
#include "shard/storage/record_id.h"

// Every key starts with its table's id, big-endian. A table is a collection's records, an index,
// or one of the node's own.
namespace ostraca::shard {

enum class TableId : std::uint32_t {
  kBookkeeping = 0,
  kDatabases = 1,
  kCollections = 2,
  kPlacements = 3,
  kTotals = 4,
  kOutcomes = 5,
  kDroppedTables = 6,
  kTransactions = 7,
  kViews = 8,
  kFirstAllocated = 16,  // Collections and indexes; an id is never reused.
};

inline constexpr std::size_t kTablePrefixSize = sizeof(TableId);

inline std::string table_prefix(TableId table) {
  std::string prefix(kTablePrefixSize, '\0');
  store(prefix.data(), big_endian(static_cast<std::uint32_t>(table)));
  return prefix;
}

// The least key above all of the table's.
inline std::string table_end(TableId table) {
  return table_prefix(TableId{static_cast<std::uint32_t>(table) + 1});
}

inline TableId table_of(std::string_view key) {
  return TableId{big_endian(load<std::uint32_t>(key.data()))};
}

inline std::string record_key(TableId table, const RecordId& id) {
  std::string key = table_prefix(table);
  append_record_id(key, id);
  return key;
}

// As showRecordId gives it. It refers to the id.
inline Value record_id_value(const RecordId& id) {
  return id.is_key() ? Value(Binary{id.key()}) : Value(static_cast<std::int64_t>(id));
}

// The first byte of a record's value. Records are read through shard/index/stored_record.h.
enum class RecordFormat : char {
  kWholeDocument = 1,  // Then its BSON.
  kHead = 2,           // Of a document with long arrays: see segments.h.
  kBucket = 16,        // Of a time-series collection: see shard/bucket/bucket.h.
};

}  // namespace ostraca::shard
