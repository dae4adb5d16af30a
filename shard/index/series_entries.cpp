#include "shard/index/series_entries.h"

#include <algorithm>
#include <optional>

#include "shard/catalog/time_series.h"
#include "shard/index/entries.h"

namespace ostraca::shard {
namespace {

std::span<const Index> indexes_of_series(const Collection& collection) {
  return std::span(collection.series->directory.indexes).subspan(1);
}

}  // namespace

void put_series_entries(Writer& writer, const Namespace& name, const RecordId& id,
                        DocumentView head, std::span<const TableId> only) {
  const Collection& collection = *writer.open(name).collection;
  std::optional<Collection> marked;
  IndexKeys keys;
  for (const Index& index : indexes_of_series(collection)) {
    if (!only.empty() && std::ranges::count(only, index.table) == 0) continue;
    keys.compute(index, id, head);
    for (const std::string_view key : keys.keys()) writer.put(key, keys.value());
    if ((keys.multikey_fields() & ~index.multikey_fields) == 0) continue;
    if (!marked) marked = collection;
    std::ranges::find(marked->indexes, index.table, &Index::table)->multikey_fields |=
        keys.multikey_fields();
  }
  if (marked) writer.set_collection(std::move(*marked));
}

void erase_series_entries(Writer& writer, const Collection& collection, const RecordId& id,
                          DocumentView head) {
  IndexKeys keys;
  for (const Index& index : indexes_of_series(collection)) {
    try {
      keys.compute(index, id, head);
    } catch (const Error&) {
      if (index.ready) throw;
      continue;  // The series is older than the index and cannot be indexed, so it has no entries.
    }
    for (const std::string_view key : keys.keys()) writer.erase(key);
  }
}

}  // namespace ostraca::shard
