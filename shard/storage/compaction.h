#pragma once

#include "shard/storage/database.h"

// Private to shard/storage: Store's members of the same names.
namespace ostraca::shard {

std::int64_t compact(Database& database, TableId table);
std::int64_t reclaimable_bytes(Database& database, TableId table);

}  // namespace ostraca::shard
