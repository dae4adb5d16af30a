#include <algorithm>

#include "server/auth/builtin_roles.h"
#include "server/auth/management.h"
#include "server/auth/store.h"

namespace ostraca::auth {
namespace {

constexpr ErrorCode kInvalidRoleModification{49};
constexpr ErrorCode kRoleExists{51002};

PrivilegeSet given_privileges(const Arguments& args) {
  return PrivilegeSet::parse(args.array_or_empty("privileges"), PrivilegeSet::Origin::kCommand);
}

PrivilegeSet given_privileges_not_empty(const Arguments& args) {
  if (args.array("privileges").empty()) {
    fail(ErrorCode::kBadValue, "{} needs at least one privilege", args.name());
  }
  return given_privileges(args);
}

// The database whose user administrators hand out privileges on the resource.
std::string_view steward_of(const Resource& resource) {
  const bool is_of_one = resource.kind == Resource::Kind::kNamespace && !resource.database.empty();
  return is_of_one ? resource.database : kAdminDatabase;
}

// Only admin's roles reach beyond their database.
void require_in_reach(const Name& role, std::string_view database) {
  if (role.database == kAdminDatabase || role.database == database) return;
  fail(kInvalidRoleModification, "A role of {} can give nothing outside that database",
       role.database);
}

void require_in_reach(const Name& role, const PrivilegeSet& privileges) {
  privileges.for_each_resource(
      [&](const Resource& resource) { require_in_reach(role, steward_of(resource)); });
}

void require_inheritable(RoleGraph& graph, const Name& heir, std::span<const Name> roles) {
  for (const Name& role : roles) {
    require_in_reach(heir, role.database);
    if (role != heir) graph.require(role);
  }
  if (std::ranges::binary_search(graph.resolve(roles).roles, heir)) {
    fail(kInvalidRoleModification, "The role {} would inherit from itself", heir.text());
  }
}

Name custom_role_name(const Arguments& args) {
  Name name = subject_name(args);
  if (is_builtin(name)) fail(ErrorCode::kBadValue, "The role {} is built in", name.text());
  return name;
}

// A change to one stored role.
struct Amendment {
  Amendment(Server& server, Name role) : name(std::move(role)), editor(server), graph(server) {}

  const Role& role() { return graph.require(name); }
  Document make(DocumentView changes) {
    editor.amend(Kind::kRole, role().stored, changes);
    return {};
  }

  const Name name;
  Editor editor;
  RoleGraph graph;
};

Document run_create(Server& server, Context&, const Arguments& args) {
  const Name name = custom_role_name(args);
  if (name.database == "local" || name.database == kExternalDatabase) {
    fail(ErrorCode::kBadValue, "The database {} can have no roles", name.database);
  }
  const std::vector<Name> roles = given_roles(args);
  const PrivilegeSet privileges = given_privileges(args);
  const Value restrictions = given_restrictions(args);
  require_in_reach(name, privileges);
  Editor editor(server);
  RoleGraph graph(server);
  require_inheritable(graph, name, roles);
  if (graph.find(name) != nullptr) fail(kRoleExists, "Role \"{}\" already exists", name.text());
  editor.put(Kind::kRole, Document{{"_id", name.id()},
                                   {"role", name.name},
                                   {"db", name.database},
                                   {"privileges", privileges.encode()},
                                   {"roles", encode_roles(roles)},
                                   {kRestrictionsField, restrictions}});
  return {};
}

Document run_update(Server& server, Context&, const Arguments& args) {
  const std::vector<Name> roles = given_roles(args);
  const PrivilegeSet privileges = given_privileges(args);
  Builder changes;
  if (args.has("privileges")) changes.add("privileges", privileges.encode());
  if (args.has("roles")) changes.add("roles", encode_roles(roles));
  changes.add(kRestrictionsField, given_restrictions(args));
  if (changes.empty()) fail(ErrorCode::kBadValue, "updateRole has nothing to change");

  Amendment amendment(server, subject_name(args));
  if (amendment.role().stored.empty()) {
    fail(ErrorCode::kRoleNotFound, "The role {} is built in", amendment.name.text());
  }
  require_in_reach(amendment.name, privileges);
  require_inheritable(amendment.graph, amendment.name, roles);
  return amendment.make(changes.finish_view());
}

Document run_grant_roles(Server& server, Context&, const Arguments& args) {
  const std::vector<Name> roles = given_roles_not_empty(args);
  Amendment amendment(server, custom_role_name(args));
  const std::vector<Name> all = with(amendment.role().roles, roles);
  require_inheritable(amendment.graph, amendment.name, roles);
  return amendment.make(Document{{"roles", encode_roles(all)}});
}

Document run_revoke_roles(Server& server, Context&, const Arguments& args) {
  const std::vector<Name> roles = given_roles_not_empty(args);
  Amendment amendment(server, custom_role_name(args));
  return amendment.make(Document{{"roles", encode_roles(without(amendment.role().roles, roles))}});
}

Document run_grant_privileges(Server& server, Context&, const Arguments& args) {
  PrivilegeSet privileges = given_privileges_not_empty(args);
  Amendment amendment(server, custom_role_name(args));
  require_in_reach(amendment.name, privileges);
  privileges.add(amendment.role().privileges);
  return amendment.make(Document{{"privileges", privileges.encode()}});
}

Document run_revoke_privileges(Server& server, Context&, const Arguments& args) {
  const PrivilegeSet going = given_privileges_not_empty(args);
  Amendment amendment(server, custom_role_name(args));
  PrivilegeSet privileges = amendment.role().privileges;
  privileges.remove(going);
  return amendment.make(Document{{"privileges", privileges.encode()}});
}

Document run_drop(Server& server, Context&, const Arguments& args) {
  const Name name = custom_role_name(args);
  if (Editor(server).erase_roles(name.encode(Kind::kRole)) == 0) {
    fail(ErrorCode::kRoleNotFound, "Could not find role: {}", name.text());
  }
  return {};
}

Document run_drop_all(Server& server, Context&, const Arguments& args) {
  // Users keep the built-in roles of the database.
  Builder builtin;
  for (const Name& role : builtin_roles_of(args.database())) builtin.push(role.name);
  const Document custom{{"db", args.database()},
                        {"role", Document{{"$nin", builtin.finish_array()}}}};
  return {{"n", Value::narrowest(Editor(server).erase_roles(custom))}};
}

template <Action kAction>
void may_pass_privileges(const Clearance& clearance, const Arguments& args) {
  given_privileges(args).for_each_resource([&](const Resource& resource) {
    clearance.require(kAction, Resource::of(steward_of(resource)));
  });
}

void may_define(const Clearance& clearance, const Arguments& args) {
  may_grant_roles(clearance, args);
  may_pass_privileges<Action::kGrantRole>(clearance, args);
  may_restrict(clearance, args);
}

void may_create(const Clearance& clearance, const Arguments& args) {
  clearance.require(Action::kCreateRole, Resource::of(args.database()));
  may_define(clearance, args);
}

// What it replaces may be of any database.
void may_update(const Clearance& clearance, const Arguments& args) {
  clearance.require(Action::kRevokeRole, Resource::any_database());
  may_define(clearance, args);
}

template <bool kRequired>
constexpr Field kRoleFields[] = {{"privileges", FieldType::kArray, kRequired},
                                 {"roles", FieldType::kArray, kRequired},
                                 {kRestrictionsField, FieldType::kArray}};
constexpr Field kRolesFields[] = {{"roles", FieldType::kArray, true}};
constexpr Field kPrivilegesFields[] = {{"privileges", FieldType::kArray, true}};

constexpr Privilege under(Action action, Privilege::Rule rule) {
  return {action, Scope::kDatabase, rule};
}
constexpr Privilege kDrop{Action::kDropRole, Scope::kDatabase};

constexpr Command<Server> kCommands[] = {
    {"createRole", "Creates a role.", under(Action::kCreateRole, may_create), Access::kWrite,
     kRoleFields<true>, run_create},
    {"updateRole", "Changes a role.", under(Action::kRevokeRole, may_update), Access::kWrite,
     kRoleFields<false>, run_update},
    {"grantRolesToRole", "Has a role inherit from more roles.",
     under(Action::kGrantRole, may_grant_roles), Access::kWrite, kRolesFields, run_grant_roles},
    {"revokeRolesFromRole", "Has a role inherit from fewer roles.",
     under(Action::kRevokeRole, may_revoke_roles), Access::kWrite, kRolesFields, run_revoke_roles},
    {"grantPrivilegesToRole", "Gives a role more privileges.",
     under(Action::kGrantRole, may_pass_privileges<Action::kGrantRole>), Access::kWrite,
     kPrivilegesFields, run_grant_privileges},
    {"revokePrivilegesFromRole", "Takes privileges from a role.",
     under(Action::kRevokeRole, may_pass_privileges<Action::kRevokeRole>), Access::kWrite,
     kPrivilegesFields, run_revoke_privileges},
    {"dropRole", "Drops a role, and takes it from all.", kDrop, Access::kWrite, {}, run_drop},
    {"dropAllRolesFromDatabase", "Drops all its roles.", kDrop, Access::kWrite, {}, run_drop_all},
};

}  // namespace

std::span<const Command<Server>> role_commands() { return kCommands; }

}  // namespace ostraca::auth
