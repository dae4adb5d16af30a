#pragma once

#include <map>
#include <optional>
#include <span>
#include <vector>

#include "server/auth/names.h"
#include "server/auth/privileges.h"

namespace ostraca {
class Server;
}

namespace ostraca::auth {

inline constexpr std::string_view kRestrictionsField = "authenticationRestrictions";

struct Role {
  Document stored;  // Empty if it is built in.
  std::vector<Name> roles;
  PrivilegeSet privileges;
};

// What some roles give, with all that they inherit.
struct Grants {
  std::vector<Name> roles;  // In order of name.
  PrivilegeSet privileges;
  std::vector<Array> restrictions;  // A login must meet each.
};

// The roles, each read at most once. For one command, on one fiber.
class RoleGraph {
 public:
  explicit RoleGraph(Server& server) : server_(server) {}

  const Role* find(const Name& name);  // Null if there is none.
  const Role& require(const Name& name);
  // A role that does not exist gives nothing.
  Grants resolve(std::span<const Name> roles);

 private:
  Server& server_;
  std::map<Name, std::optional<Role>> known_;
};

// Of a stored user or role.
std::vector<Name> roles_in(DocumentView stored);
DocumentView restrictions_in(DocumentView stored);

}  // namespace ostraca::auth
