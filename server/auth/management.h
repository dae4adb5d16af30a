#pragma once

#include <functional>
#include <span>

#include "server/auth/clearance.h"
#include "server/auth/role_graph.h"

namespace ostraca::auth {

// Has the config servers run a command, and gives their reply.
using Forward = std::function<Document(Context&, const Arguments&)>;

// The commands that manage users and roles. A member runs them on its own collections. A router
// checks the privileges and then forwards them.
void add_management_commands(Server& server, const Forward& forward = nullptr);

// The rest is for the files that hold those commands.
std::span<const Command<Server>> user_commands();
std::span<const Command<Server>> role_commands();
std::span<const Command<Server>> listing_commands();
std::span<const Command<Server>> restoring_commands();

// The user or the role that the command's first field names.
Name subject_name(const Arguments& args);
// Its field `roles`.
std::vector<Name> given_roles(const Arguments& args);
// The same, for a command that grants or revokes them.
std::vector<Name> given_roles_not_empty(const Arguments& args);
std::vector<Name> with(std::vector<Name> held, std::span<const Name> more);
std::vector<Name> without(std::vector<Name> held, std::span<const Name> fewer);
// Its field authenticationRestrictions, checked. Missing if there is none.
Value given_restrictions(const Arguments& args);

// Rules: the right to grant, or to revoke, each role of the field `roles`.
void may_grant_roles(const Clearance& clearance, const Arguments& args);
void may_revoke_roles(const Clearance& clearance, const Arguments& args);
void may_restrict(const Clearance& clearance, const Arguments& args);

}  // namespace ostraca::auth
