#pragma once

#include <vector>

#include "server/auth/names.h"
#include "server/auth/privileges.h"

// MongoDB's built-in roles. Every database has a few, and admin has the rest.
namespace ostraca::auth {

bool is_builtin(const Name& role);
PrivilegeSet builtin_privileges(const Name& role);  // The role must be built in.
std::vector<Name> builtin_roles_of(std::string_view database);

}  // namespace ostraca::auth
