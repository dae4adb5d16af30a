#pragma once

#include "shard/catalog/catalog.h"

// Whether a stored document is this shard's own, and no orphan.
namespace ostraca::shard {

inline bool is_owned(const Placement& sharded, DocumentView document) {
  return sharded.owned.contains(sharded.key->key_of(document));
}

inline bool is_owned(const CatalogEntry& entry, DocumentView document) {
  return !entry.sharded() || is_owned(*entry.placement, document);
}

}  // namespace ostraca::shard
