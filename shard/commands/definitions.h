#pragma once

#include <vector>

#include "server/commands/command.h"
#include "shard/index/build.h"

namespace ostraca::shard {

// collMod, createIndexes and dropIndexes without the check of the route, for DDL that the config
// server drives. Each takes the client's command and gives its reply. Index builds from specs alone
// are in shard/index/build.h; to drop a collection, a step calls Writer::drop_collection().
Document create_indexes(Engine& engine, Stamp& last_write, const Namespace& name,
                        DocumentView command, Precondition precondition,
                        Transaction* transaction = nullptr);
Document drop_indexes(Engine& engine, Stamp& last_write, const Namespace& name,
                      DocumentView command, Precondition precondition);
Document modify_collection(Engine& engine, Stamp& last_write, const Namespace& name,
                           DocumentView command, Precondition precondition);

// Throws if the database holds the cluster's catalog, which nothing could rebuild.
void refuse_catalog(const Context& context, std::string_view database);

// The specs of the ready indexes, _id_ first.
std::vector<Document> index_specs(const Collection& collection);

}  // namespace ostraca::shard
