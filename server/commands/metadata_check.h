#pragma once

#include "server/commands/command.h"

namespace ostraca {

class Server;

// validateDBMetadata: the indexes, validators and views that apiStrict would have refused.
Document check_metadata(Server& server, Context& context, const Arguments& args);

// For create, collMod or createIndexes under apiStrict. Throws Error(APIStrictError).
void require_stable_definition(const Arguments& args);

}  // namespace ostraca
