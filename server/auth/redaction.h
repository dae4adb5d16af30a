#pragma once

#include <optional>

#include "server/commands/command.h"

namespace ostraca::auth {

// A command's body as logs, the profiler and currentOp may show it. Empty if it has no secrets;
// otherwise its sequences must not be shown either.
std::optional<Document> without_secrets(const Arguments& args);

}  // namespace ostraca::auth
