#include <optional>
#include <span>

#include "deploy/access.h"
#include "deploy/assembly.h"
#include "deploy/subcommands.h"
#include "deploy/talk.h"
#include "deploy/tls.h"
#include "proto/error.h"
#include "server/auth/key_file.h"
#include "server/auth/membership.h"
#include "server/cluster/replica_set_client.h"

namespace ostraca::deploy {
namespace {

ReplicaSet parse_set(std::string_view text, Program program) {
  cluster::ConnectionString parsed;
  try {
    parsed = cluster::ConnectionString::parse(text);
  } catch (const Error& error) {
    fail(ErrorCode::kInvalidOptions, "a set is written NAME/host:port,...: {}", error.what());
  }
  ReplicaSet set{.name = parsed.set_name};
  for (const net::Address& address : parsed.hosts) {
    set.members.push_back({address.to_string(), program, set.name, address});
  }
  return set;
}

Assembly::Plan plan_for(const Uri& router, std::span<const std::string> sets) {
  Assembly::Plan plan{.router = {"the router", Program::kRouter, "", router.hosts.front()},
                      .logs = "see the servers' logs"};
  for (const std::string& set : sets) {
    plan.sets.push_back(
        parse_set(set, plan.sets.empty() ? Program::kConfigServer : Program::kShard));
  }
  return plan;
}

}  // namespace

int run_assemble(const Arguments& arguments) {
  const Uri router = Uri::parse(arguments.operand(0));
  const std::optional<std::string> key_file = arguments.text("keyFile");
  if (!router.user.empty()) {
    fail(ErrorCode::kInvalidOptions, "assemble logs in with --keyFile, so the URI takes no user");
  }
  if (!key_file) refuse_first_user_flags(arguments, "--keyFile");
  const Assembly assembly(plan_for(router, arguments.operands().subspan(1)));
  use_client_tls(router, arguments);
  if (key_file) auth::log_in_to_nodes_with(auth::read_key_file(*key_file));

  run_in_fiber([&] { assembly.run(); });
  if (key_file) FirstUser(arguments).ensure(with_node_login(router, *key_file));
  fmt::print("\nOstraca is ready at {}\n", router.to_string());
  return 0;
}

}  // namespace ostraca::deploy
