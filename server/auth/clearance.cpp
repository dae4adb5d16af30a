#include "server/auth/clearance.h"

#include <algorithm>

#include "server/auth/caller.h"
#include "server/auth/login.h"
#include "server/auth/store.h"
#include "server/cluster/shard_identity.h"
#include "server/net/peer.h"
#include "server/parameters.h"
#include "server/server.h"

namespace ostraca::auth {
namespace {

// While there are no users, a client on this machine may form the replica set and make the first.
constexpr std::string_view kFirstCommands[] = {
    "createUser",       "replSetInitiate", "replSetReconfig", "replSetGetStatus",
    "replSetGetConfig", "buildInfo",       "buildinfo",       "whatsmyuri"};

// A shard holds the data of a cluster's users, though it may never have any of its own.
bool has_joined_cluster(Server& server) {
  const Document identity{{"_id", cluster::kShardIdentityId}};
  return server.options().shard_server &&
         !read_documents(server, {kAdminDatabase, "system.version"}, identity).empty();
}

bool has_localhost_exception(const CommandTable::Row& row, const Context& context) {
  return std::ranges::count(kFirstCommands, row.name) != 0 &&
         context.server.parameters().localhost_exception != 0 &&
         net::is_loopback(context.connection.peer) &&
         !context.server.access_control().has_had_users_or_roles() &&
         !has_joined_cluster(context.server);
}

// A first user of any other database could close the exception, and be unable to make more.
void check_first_command(const Arguments& args) {
  if (args.name() != "createUser") return;
  if (args.database() == kAdminDatabase || args.database() == kExternalDatabase) return;
  fail(ErrorCode::kUnauthorized, "not authorized on {}: the first user must be made on admin",
       args.database());
}

std::string_view name_in(const Arguments& args) {
  const Value subject = args.subject();
  return subject.is_string() ? subject.as_string() : std::string_view();
}

Resource resource_of(Scope scope, const Arguments& args) {
  switch (scope) {
    case Scope::kCollection: return subject_of(args);
    case Scope::kDatabase: return Resource::of(args.database());
    case Scope::kNamespace: return Resource::of_full_name(name_in(args));
    case Scope::kProcess:
    case Scope::kCluster: break;
  }
  return Resource::cluster();
}

}  // namespace

Resource subject_of(const Arguments& args) { return Resource::of(args.database(), name_in(args)); }

Clearance::Clearance(const Context& context) : context_(context) {
  if (context.connection.multiplexed || !context.server.access_control().is_enforced()) return;
  static const User stranger{};
  const User* user = user_of(context.connection);
  user_ = user != nullptr ? user : &stranger;
}

bool Clearance::may(Action action, const Resource& target) const {
  return user_ == nullptr || user_->grants.privileges.allows(action, target);
}

bool Clearance::may_do_anything_on(const Resource& target) const {
  return user_ == nullptr || user_->grants.privileges.allows_anything_on(target);
}

bool Clearance::may_do_anything_in(std::string_view database) const {
  return user_ == nullptr || user_->grants.privileges.allows_anything_in(database);
}

// Tools look for the first two words. The command is left out, since it may hold a password.
void Clearance::require(Action action, const Resource& target) const {
  if (may(action, target)) return;
  fail(ErrorCode::kUnauthorized, "not authorized: {} lacks the action {} on {}", user_->name.text(),
       action_name(action), target.text());
}

void Clearance::require(const Privilege& privilege, const Arguments& args) const {
  if (user_ == nullptr) return;
  if (privilege.rule != nullptr) return privilege.rule(*this, args);
  if (privilege.purpose == Purpose::kConnect) return;
  require(privilege.action, resource_of(privilege.scope, args));
}

Standing identify(const CommandTable::Row& row, Context& context) {
  const Connection& connection = context.connection;
  if (connection.multiplexed) return Standing::kNode;
  // Monitors must go on getting answers while the users cannot be read.
  if (connection.logged_in && row.privilege.action != Action::kConnect) connection.login->refresh();
  if (const User* user = user_of(connection)) {
    if (row.privilege.purpose == Purpose::kInternal && !user->is_node) {
      fail(ErrorCode::kUnauthorized, "not authorized: {} is only for use between nodes", row.name);
    }
    return Standing::kUser;
  }
  if (row.privilege.action == Action::kConnect) return Standing::kStranger;
  if (has_localhost_exception(row, context)) return Standing::kFirstAdministrator;
  fail(ErrorCode::kUnauthorized, "Command {} requires authentication", row.name);
}

void authorize(Standing standing, const CommandTable::Row& row, Context& context,
               const Arguments& args) {
  switch (standing) {
    case Standing::kNode:
      if (context.route) context.caller = context.route->caller;
      // A router names a transaction's session itself, and it may be one of the router's own.
      if (context.transaction) return;
      break;
    case Standing::kUser:
      context.caller = user_of(context.connection)->caller;
      Clearance(context).require(row.privilege, args);
      break;
    case Standing::kFirstAdministrator: check_first_command(args); [[fallthrough]];
    case Standing::kStranger:
      // Drivers send a session with a ping, but a stranger must not keep one alive or join it.
      if (context.transaction)
        fail(ErrorCode::kUnauthorized, "Transactions require authentication");
      context.session.reset();
      break;
  }
  if (!context.session) return;
  context.session = scope_session(*context.session, Caller(context.caller).uid());
  if (context.transaction) context.transaction->id.session = *context.session;
}

bool may_multiplex(Server& server, const Connection& connection) {
  if (!server.access_control().is_enforced()) return true;
  const User* user = user_of(connection);
  return user != nullptr && user->is_node;
}

}  // namespace ostraca::auth
