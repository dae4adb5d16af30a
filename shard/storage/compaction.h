#pragma once

#include "shard/storage/database.h"

// Private to shard/storage: Store's member of the same name.
namespace ostraca::shard {

std::int64_t compact(Database& database, TableId table);

}  // namespace ostraca::shard
