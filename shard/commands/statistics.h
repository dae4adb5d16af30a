#pragma once

#include "server/commands/command.h"
#include "shard/transaction/engine.h"

// Counts and sizes include the documents that the shard holds but does not own.
namespace ostraca::shard {

Document data_size(Engine& engine, Context& context, const Arguments& args);
Document catalog_stats(const Engine& engine);  // For serverStatus.

// The document of a $collStats stage. It has no "shard": a router adds that.
Document run_coll_stats_stage(Engine& engine, Server& server, const Namespace& name,
                              const ReadView& view, DocumentView spec);

}  // namespace ostraca::shard
