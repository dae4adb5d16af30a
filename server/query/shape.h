#pragma once

#include <string>

#include "proto/compare.h"
#include "server/query/source.h"

// Hashes by which tools group queries that differ only in their constants. They are not MongoDB's
// own values.
namespace ostraca::query {

// 64 hex digits, of all that a command says but the values of its constants.
std::string command_shape_hash(DocumentView command, const Namespace& name);

// 8 hex digits, of what the planner is given. `projection` is a find's, or empty.
std::string plan_shape_hash(const ScanRequest& request, DocumentView projection,
                            const Collator* collator);

}  // namespace ostraca::query
