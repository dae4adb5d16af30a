#pragma once

#include <cstddef>

#include "shard/commands/write_command.h"

namespace ostraca::shard {

// Inserts the command's documents from `next` to the end, and moves `next` past each. If it throws,
// `next` is the document that is to blame.
void insert_from(WriteCommand& command, std::size_t& next);

}  // namespace ostraca::shard
