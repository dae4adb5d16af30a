#pragma once

#include <memory>

#include "server/commands/administration.h"

namespace ostraca::shard {

class Engine;
class Settings;

// Adds a member's administration commands, which need the result, and its parts of serverStatus.
std::unique_ptr<Administration> add_administration(Server& server, Engine& engine,
                                                   Settings& settings);

}  // namespace ostraca::shard
