#include "server/auth/management.h"

#include <set>

#include "server/auth/access_control.h"
#include "server/server.h"

namespace ostraca::auth {
namespace {

constexpr std::size_t kMaxNameBytes = 1024;

Document run_invalidate_cache(Server& server, Context&, const Arguments&) {
  server.access_control().forget_users();
  return {};
}

constexpr Command<Server> kLocalCommands[] = {
    {.name = "invalidateUserCache",
     .help = "Has this process read the users again.",
     .privilege = {Action::kInvalidateUserCache, Scope::kProcess},
     .run = run_invalidate_cache},
};

Document run_forwarded(const Forward& forward, Access access, Context& context,
                       const Arguments& args) {
  Document reply = forward(context, args);
  // The config servers say so too, but perhaps only after the client's next command.
  if (access != Access::kRead) context.server.access_control().forget_users();
  return reply;
}

void require_for_each_role(const Clearance& clearance, Action action, const Arguments& args) {
  for (const Name& role : given_roles(args)) clearance.require(action, Resource::of(role.database));
}

}  // namespace

void add_management_commands(Server& server, const Forward& forward) {
  server.commands().add(kLocalCommands, server);
  for (const auto family : {user_commands, role_commands, listing_commands, restoring_commands}) {
    for (const Command<Server>& command : family()) {
      const auto run = [&command, forward](Context& context, const Arguments& args) {
        if (forward) return run_forwarded(forward, command.access, context, args);
        return command.run(context.server, context, args);
      };
      server.commands().add(
          {command.name, command.help, command.privilege, command.access, command.fields, run});
    }
  }
}

Name subject_name(const Arguments& args) {
  const std::string_view name = args.string(args.name());
  if (name.find('\0') != std::string_view::npos) {
    fail(ErrorCode::kInvalidNamespace, "A name cannot hold a null character");
  }
  if (name.empty() || name.size() > kMaxNameBytes) {
    fail(ErrorCode::kBadValue, "A name must have from 1 to {} bytes", kMaxNameBytes);
  }
  return {std::string(args.database()), std::string(name)};
}

std::vector<Name> given_roles(const Arguments& args) {
  return Name::parse_all(Kind::kRole, args.array_or_empty("roles"), args.database());
}

std::vector<Name> given_roles_not_empty(const Arguments& args) {
  std::vector<Name> roles = given_roles(args);
  if (roles.empty()) fail(ErrorCode::kBadValue, "{} needs at least one role", args.name());
  return roles;
}

std::vector<Name> with(std::vector<Name> held, std::span<const Name> more) {
  std::set<Name> known(held.begin(), held.end());
  for (const Name& role : more) {
    if (known.insert(role).second) held.push_back(role);
  }
  return held;
}

std::vector<Name> without(std::vector<Name> held, std::span<const Name> fewer) {
  const std::set<Name> going(fewer.begin(), fewer.end());
  std::erase_if(held, [&](const Name& role) { return going.contains(role); });
  return held;
}

Value given_restrictions(const Arguments& args) {
  check_restrictions(args.array_or_empty(kRestrictionsField));
  return args.optional(kRestrictionsField, Type::kArray);
}

void may_grant_roles(const Clearance& clearance, const Arguments& args) {
  require_for_each_role(clearance, Action::kGrantRole, args);
}

void may_revoke_roles(const Clearance& clearance, const Arguments& args) {
  require_for_each_role(clearance, Action::kRevokeRole, args);
}

void may_restrict(const Clearance& clearance, const Arguments& args) {
  if (!args.has(kRestrictionsField)) return;
  clearance.require(Action::kSetAuthenticationRestriction, Resource::of(args.database()));
}

}  // namespace ostraca::auth
