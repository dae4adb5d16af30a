#pragma once

#include "shard/migration/copy_messages.h"
#include "shard/transaction/engine.h"

namespace ostraca::shard {

// Whether the entry's collection lives wherever its database's primary shard is.
bool follows_database(const CatalogEntry& entry);

// The messages of the same names.
TakeInventory::Reply take_inventory(const Engine& engine, const TakeInventory& request);
SampleKeys::Reply sample_keys(const Engine& engine, const SampleKeys& request);

}  // namespace ostraca::shard
