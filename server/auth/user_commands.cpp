#include <algorithm>

#include "server/auth/access_control.h"
#include "server/auth/management.h"
#include "server/auth/store.h"
#include "server/parameters.h"
#include "server/server.h"

namespace ostraca::auth {
namespace {

constexpr ErrorCode kUserExists{51003};

// Those that the command lists, or else those that clients may use.
std::vector<Mechanism> wanted_mechanisms(Server& server, const Arguments& args) {
  unsigned wanted = args.has("mechanisms") ? 0 : server.parameters().mechanisms.load();
  for (const std::string_view name : args.strings("mechanisms")) {
    const std::optional<Mechanism> mechanism = find_mechanism(name);
    if (!mechanism || mechanism == Mechanism::kX509) {
      fail(ErrorCode::kBadValue, "'{}' is not a mechanism with a password", name);
    }
    wanted |= bit_of(*mechanism);
  }
  std::vector<Mechanism> mechanisms;
  for (const Mechanism mechanism : kScramMechanisms) {
    if ((wanted & bit_of(mechanism)) != 0) mechanisms.push_back(mechanism);
  }
  if (mechanisms.empty()) fail(ErrorCode::kBadValue, "A password needs a SCRAM mechanism");
  return mechanisms;
}

Document make_credentials(Server& server, const Name& user, const Arguments& args) {
  if (user.database == kExternalDatabase) {
    if (args.has("pwd")) fail(ErrorCode::kBadValue, "A user of $external has no password");
    return {{"external", true}};
  }
  if (!args.has("pwd")) fail(ErrorCode::kBadValue, "A user needs a pwd, except on $external");
  const std::string_view password = args.string("pwd");
  const bool is_digest = !args.flag("digestPassword", true);
  const Parameters& parameters = server.parameters();
  Builder out;
  for (const Mechanism mechanism : wanted_mechanisms(server, args)) {
    const bool is_sha1 = mechanism == Mechanism::kScramSha1;
    if (is_digest && (!is_sha1 || password.empty())) {
      fail(ErrorCode::kBadValue, "digestPassword: false takes a digest, for SCRAM-SHA-1 alone");
    }
    const std::int64_t iterations =
        is_sha1 ? parameters.scram_sha1_iterations : parameters.scram_sha256_iterations;
    const Credential credential = Credential::derive(
        Salting::generate(mechanism, static_cast<int>(iterations)),
        is_digest ? std::string(password) : prepare_password(mechanism, user.name, password));
    out.add(name_of(mechanism), credential.encode());
  }
  return out.finish();
}

// Without the password, mechanisms can only be given up.
Document narrow_credentials(Server& server, DocumentView stored, const Arguments& args) {
  const DocumentView held = Fields(stored, "user").document("credentials");
  Builder out;
  for (const Mechanism mechanism : wanted_mechanisms(server, args)) {
    const std::string_view name = name_of(mechanism);
    if (!held.has(name)) fail(ErrorCode::kBadValue, "Adding {} needs the password", name);
    out.add(name, held[name]);
  }
  return out.finish();
}

Document require_user(Server& server, const Name& name) {
  std::optional<Document> stored = find_stored(server, Kind::kUser, name);
  if (!stored) fail(ErrorCode::kUserNotFound, "User {} not found", name.text());
  return std::move(*stored);
}

void require_roles(Server& server, std::span<const Name> roles) {
  RoleGraph graph(server);
  for (const Name& role : roles) graph.require(role);
}

Document run_create(Server& server, Context&, const Arguments& args) {
  const Name name = subject_name(args);
  if (name.database == "local") fail(ErrorCode::kBadValue, "The database local can have no users");
  if (name.database == kExternalDatabase &&
      server.access_control().membership().includes(name.name)) {
    fail(ErrorCode::kBadValue, "A certificate with this subject would be taken for a node's");
  }
  const std::vector<Name> roles = given_roles(args);
  const Document user{{"_id", name.id()},
                      {"userId", Uuid::generate()},
                      {"user", name.name},
                      {"db", name.database},
                      {"credentials", make_credentials(server, name, args)},
                      {kRestrictionsField, given_restrictions(args)},
                      {"customData", args.optional("customData", Type::kDocument)},
                      {"roles", encode_roles(roles)}};
  Editor editor(server);
  require_roles(server, roles);
  if (find_stored(server, Kind::kUser, name)) {
    fail(kUserExists, "User \"{}\" already exists", name.text());
  }
  editor.put(Kind::kUser, user);
  return {};
}

Document run_update(Server& server, Context&, const Arguments& args) {
  const Name name = subject_name(args);
  const std::vector<Name> roles = given_roles(args);
  Builder changes;
  if (args.has("pwd")) changes.add("credentials", make_credentials(server, name, args));
  if (args.has("roles")) changes.add("roles", encode_roles(roles));
  changes.add(kRestrictionsField, given_restrictions(args));
  changes.add("customData", args.optional("customData", Type::kDocument));
  const bool narrows = args.has("mechanisms") && !args.has("pwd");
  if (changes.empty() && !narrows) fail(ErrorCode::kBadValue, "updateUser has nothing to change");

  Editor editor(server);
  require_roles(server, roles);
  const Document stored = require_user(server, name);
  if (narrows) changes.add("credentials", narrow_credentials(server, stored, args));
  editor.amend(Kind::kUser, stored, changes.finish_view());
  return {};
}

template <auto kCombine>
Document run_change_roles(Server& server, Context&, const Arguments& args) {
  const std::vector<Name> roles = given_roles_not_empty(args);
  Editor editor(server);
  const Document stored = require_user(server, subject_name(args));
  require_roles(server, roles);
  editor.amend(Kind::kUser, stored,
               Document{{"roles", encode_roles(kCombine(roles_in(stored), roles))}});
  return {};
}

Document run_drop(Server& server, Context&, const Arguments& args) {
  const Name name = subject_name(args);
  if (Editor(server).erase(Kind::kUser, Document{{"_id", name.id()}}) == 0) {
    fail(ErrorCode::kUserNotFound, "User {} not found", name.text());
  }
  return {};
}

Document run_drop_all(Server& server, Context&, const Arguments& args) {
  const std::int64_t count = Editor(server).erase(Kind::kUser, Document{{"db", args.database()}});
  return {{"n", Value::narrowest(count)}};
}

void may_create(const Clearance& clearance, const Arguments& args) {
  clearance.require(Action::kCreateUser, Resource::of(args.database()));
  may_grant_roles(clearance, args);
  may_restrict(clearance, args);
}

void may_update(const Clearance& clearance, const Arguments& args) {
  const Resource database = Resource::of(args.database());
  const bool is_self = subject_name(args) == clearance.user()->name;
  const auto require_either = [&](Action on_self, Action on_anyone) {
    if (!is_self || !clearance.may(on_self, database)) clearance.require(on_anyone, database);
  };
  if (args.has("pwd") || args.has("mechanisms")) {
    require_either(Action::kChangeOwnPassword, Action::kChangePassword);
  }
  if (args.has("customData")) {
    require_either(Action::kChangeOwnCustomData, Action::kChangeCustomData);
  }
  // The roles that it replaces may be of any database.
  if (args.has("roles")) clearance.require(Action::kRevokeRole, Resource::any_database());
  may_grant_roles(clearance, args);
  may_restrict(clearance, args);
}

template <bool kNeedsRoles>
constexpr Field kUserFields[] = {
    {"pwd", FieldType::kString},          {"roles", FieldType::kArray, kNeedsRoles},
    {"customData", FieldType::kDocument}, {kRestrictionsField, FieldType::kArray},
    {"mechanisms", FieldType::kArray},    {"digestPassword", FieldType::kFlag}};
constexpr Field kRolesFields[] = {{"roles", FieldType::kArray, true}};

constexpr Privilege kCreate{Action::kCreateUser, Scope::kDatabase, may_create};
constexpr Privilege kUpdate{Action::kChangePassword, Scope::kDatabase, may_update};
constexpr Privilege kGrant{Action::kGrantRole, Scope::kDatabase, may_grant_roles};
constexpr Privilege kRevoke{Action::kRevokeRole, Scope::kDatabase, may_revoke_roles};
constexpr Privilege kDrop{Action::kDropUser, Scope::kDatabase};

constexpr Command<Server> kCommands[] = {
    {"createUser", "Creates a user.", kCreate, Access::kWrite, kUserFields<true>, run_create},
    {"updateUser", "Changes a user.", kUpdate, Access::kWrite, kUserFields<false>, run_update},
    {"grantRolesToUser", "Gives a user more roles.", kGrant, Access::kWrite, kRolesFields,
     run_change_roles<with>},
    {"revokeRolesFromUser", "Takes roles from a user.", kRevoke, Access::kWrite, kRolesFields,
     run_change_roles<without>},
    {"dropUser", "Drops a user.", kDrop, Access::kWrite, {}, run_drop},
    {"dropAllUsersFromDatabase", "Drops all its users.", kDrop, Access::kWrite, {}, run_drop_all},
};

}  // namespace

std::span<const Command<Server>> user_commands() { return kCommands; }

}  // namespace ostraca::auth
