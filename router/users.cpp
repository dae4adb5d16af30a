#include "router/users.h"

#include "router/errand.h"
#include "server/auth/access_control.h"
#include "server/auth/management.h"
#include "server/auth/user_news.h"
#include "server/log.h"
#include "server/server.h"

namespace ostraca::router {
namespace {

constexpr std::chrono::milliseconds kRetryPause{200};

}  // namespace

void add_user_commands(Server& server, cluster::ReplicaSetClient& config) {
  auth::add_management_commands(server, [&config](Context& context, const Arguments& args) {
    const bool reads = context.server.commands().find(args.name())->access == Access::kRead;
    const Errand errand = reads ? Errand::read(args.all(), context.read_preference)
                                : Errand::write(context, args.all(), Retry::kIfNotRun);
    return relay(context, errand.ask({&config}));
  });
}

// While the config servers are out of reach, the users that are known stay as they are.
void follow_users(Server& server, cluster::ReplicaSetClient& config) {
  OwnedValue known(Value::null());
  while (true) {
    try {
      const Document reply =
          config.run(Document{{auth::kAwaitUserChange, known}, {"$db", auth::kAdminDatabase}});
      if (reply["version"].identical(known)) continue;
      known = OwnedValue(reply["version"]);
      server.access_control().forget_users();
    } catch (const Error& error) {
      log::debug("Could not ask whether users have changed: {}", error.what());
      net::sleep_for(kRetryPause);
    }
  }
}

}  // namespace ostraca::router
