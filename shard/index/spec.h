#pragma once

#include "shard/catalog/collection.h"

namespace ostraca::shard {

inline constexpr std::size_t kMaxIndexes = 64;  // In one collection.
inline constexpr std::string_view kIdIndexName = "_id_";

// Checks an entry of createIndexes, and gives it in the form that listIndexes shows. Options that
// MongoDB does not know either are dropped if `ignore_unknown`. Without `has_id_index`, as in a
// time series, _id is a field like any other.
Document normalize_index_spec(DocumentView spec, bool ignore_unknown = false,
                              bool has_id_index = true);

// Settles a normalised spec's collation: one that it does not give is `fallback`, the collection's.
Document with_collation(DocumentView spec, const Collator* fallback);

// The collection's index, ready or not, that a normalised spec asks for; null if it would be new.
// Throws if it conflicts with one, by name or by key.
const Index* find_same_index(const Collection& collection, DocumentView spec);

// As replies count them, which leave out a clustered one.
std::size_t count_indexes(const Collection& collection);

void require_hideable(const Namespace& name);

// Whether the index starts with the shard key's fields and has seen no array in them, so that
// every document has entries, and they all start with its encoded shard key.
bool supports_shard_key(const Index& index, DocumentView shard_key_pattern);
// The first such index that is ready and not hidden, or null.
const Index* find_shard_key_index(const Collection& collection, DocumentView shard_key_pattern);
// Throws Error(CannotCreateIndex) for a unique index whose duplicates could lie on different
// shards.
void require_enforceable(const Index& index, DocumentView shard_key_pattern);

}  // namespace ostraca::shard
