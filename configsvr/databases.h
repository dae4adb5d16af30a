#pragma once

#include "configsvr/runner.h"
#include "server/commands/command.h"

namespace ostraca::configsvr {

extern const OperationKind kCreateDatabase;
extern const OperationKind kDropDatabase;

// Creates the database unless it exists: on `primary`, or on the shard that has the fewest.
void ensure_database(Runner& runner, std::string_view name,
                     std::optional<std::string_view> primary = {});

// The commands of the same names.
Document enable_sharding(Runner& runner, const Arguments& args);
Document fetch_database(Runner& runner, const Arguments& args);
Document drop_database(Runner& runner, const Arguments& args);

}  // namespace ostraca::configsvr
