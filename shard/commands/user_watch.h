#pragma once

#include <memory>

namespace ostraca {
class Server;
}

namespace ostraca::shard {

class Engine;
class KeyObserver;

// Adds a member's commands for users and roles. Under access control, the result then has the
// process forget its users whenever their collections change, by whatever command and in any role.
std::unique_ptr<KeyObserver> serve_users(Server& server, Engine& engine);

}  // namespace ostraca::shard
