#include "server/auth/role_graph.h"

#include <set>

#include "proto/fields.h"
#include "server/auth/builtin_roles.h"
#include "server/auth/store.h"

namespace ostraca::auth {
namespace {

std::optional<Role> read_role(Server& server, const Name& name) {
  if (is_builtin(name)) return Role{.privileges = builtin_privileges(name)};
  std::optional<Document> stored = find_stored(server, Kind::kRole, name);
  if (!stored) return std::nullopt;
  Role role{std::move(*stored)};
  role.roles = roles_in(role.stored);
  role.privileges = PrivilegeSet::parse(Fields(role.stored, "role").array("privileges"),
                                        PrivilegeSet::Origin::kStore);
  return role;
}

}  // namespace

const Role* RoleGraph::find(const Name& name) {
  auto known = known_.find(name);
  if (known == known_.end()) known = known_.emplace(name, read_role(server_, name)).first;
  return known->second ? &*known->second : nullptr;
}

const Role& RoleGraph::require(const Name& name) {
  const Role* role = find(name);
  if (role == nullptr) fail(ErrorCode::kRoleNotFound, "Could not find role: {}", name.text());
  return *role;
}

Grants RoleGraph::resolve(std::span<const Name> roles) {
  Grants grants;
  std::set<Name> reached;
  for (std::vector<Name> waiting(roles.begin(), roles.end()); !waiting.empty();) {
    const auto [name, is_new] = reached.insert(std::move(waiting.back()));
    waiting.pop_back();
    const Role* role = is_new ? find(*name) : nullptr;
    if (role == nullptr) continue;
    waiting.insert(waiting.end(), role->roles.begin(), role->roles.end());
    grants.privileges.add(role->privileges);
    if (const DocumentView own = restrictions_in(role->stored); !own.empty()) {
      grants.restrictions.emplace_back(Document(own));
    }
    net::cooperate();
  }
  grants.roles.assign(reached.begin(), reached.end());
  return grants;
}

std::vector<Name> roles_in(DocumentView stored) {
  const Fields fields(stored, "stored");
  return Name::parse_all(Kind::kRole, fields.array("roles"), fields.string("db"));
}

DocumentView restrictions_in(DocumentView stored) {
  return Fields(stored, "stored").array_or_empty(kRestrictionsField);
}

}  // namespace ostraca::auth
