#pragma once

#include "server/commands/query.h"

// The writing of an aggregation that ends in $out or $merge. It is done by the process that has the
// client, with ordinary insert and update commands, so it is the same on a router and a shard.
namespace ostraca {

// Opens the query, writes all its rows, and leaves it with none to give.
void write_output(Context& context, const Arguments& args, Query& query);

// Only the checks of the target that explain makes as well.
void check_output(Context& context, const Query& query);

}  // namespace ostraca
