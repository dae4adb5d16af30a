#pragma once

#include "server/commands/rename_request.h"
#include "shard/migration/messages.h"
#include "shard/transaction/writer.h"

// A shard's part in renaming a collection.
namespace ostraca::shard {

// Inside a step: throws unless this shard's collections allow the rename.
void check_rename(Writer& writer, const RenameRequest& request);

// The messages Freeze and FinishRename.
void freeze_name(Engine& engine, Stamp& last_write, const Freeze& request);
void finish_rename(Engine& engine, Stamp& last_write, const FinishRename& request);

}  // namespace ostraca::shard
