#include "router/dashboard/sources.h"

namespace ostraca::router {

std::string failure_of(net::Duration patience, FunctionRef<void()> ask) {
  try {
    const net::TimeLimit limit(net::Clock::now() + patience, ErrorCode::kNetworkTimeout);
    ask();
    return {};
  } catch (const Error& error) {
    net::check_interrupt();
    if (error.code() != ErrorCode::kNetworkTimeout) return error.what();
    return fmt::format("no answer in {} s", patience / std::chrono::seconds(1));
  }
}

Document ask_primary(cluster::ReplicaSetClient& set, DocumentView command) {
  cluster::RemoteReply reply =
      cluster::RemoteCommand(set, {.body = command, .dispensable = true}).wait();
  reply.require_ok();
  Builder own;
  for (const auto& [name, value] : reply.body) {
    if (name == "ok") break;  // From there on are the fields that every reply has.
    own.add(name, value);
  }
  return own.finish();
}

}  // namespace ostraca::router
