#include "deploy/assembly.h"

#include <algorithm>
#include <span>

#include "deploy/talk.h"
#include "proto/error.h"
#include "server/net/peer.h"

namespace ostraca::deploy {
namespace {

// Leaves time for nodes to replay their logs after a crash.
constexpr std::chrono::seconds kStartLimit{120};
constexpr std::chrono::milliseconds kPollInterval{4};

Document initiate_command(const ReplicaSet& set) {
  Builder command;
  command.open_document("replSetInitiate").add("_id", set.name);
  if (set.members.front().program == Program::kConfigServer) command.add("configsvr", true);
  command.open_array("members");
  std::int32_t id = 0;
  for (const Node& member : set.members) {
    command.push(Document{{"_id", id++}, {"host", member.address.to_string()}});
  }
  return command.close().close().add("$db", "admin").finish();
}

// What nodes answer while they, or the nodes that they depend on, are still coming up.
bool means_not_yet(ErrorCode code) {
  return is_retryable(code) || code == ErrorCode::kFailedToSatisfyReadPreference ||
         code == ErrorCode::kNotYetInitialized || code == ErrorCode::kShardingStateNotInitialized ||
         code == ErrorCode::kConflictingOperationInProgress;
}

}  // namespace

void Assembly::report(std::string_view progress) const {
  const std::chrono::duration<double> elapsed = net::Clock::now() - began_;
  fmt::print("  {:5.2f} s  {}\n", elapsed.count(), progress);
}

void Assembly::run() const {
  net::run_concurrently(plan_.sets.size(), [this](std::size_t i) {
    bring_up(plan_.sets[i], plan_.added == 0 || i > plan_.added);
  });
  for (const ReplicaSet& set : std::span(plan_.sets).subspan(1 + plan_.added)) {
    insist(plan_.router, Document{{"addShard", set.connection_string()}, {"$db", "admin"}});
    report(set.name + " is added to the cluster");
  }
  insist(plan_.router, Document{{"listShards", 1}, {"$db", "admin"}});
  report("the router is ready");
}

void Assembly::bring_up(const ReplicaSet& set, bool is_new) const {
  for (const Node& member : set.members) {
    insist(member, Document{{"hello", 1}, {"$db", "admin"}});
  }
  if (is_new) insist(set.members.front(), initiate_command(set), ErrorCode::kAlreadyInitialized);
  const auto is_primary = [](const Node& member) {
    const std::optional<Document> hello = try_hello(member);
    return hello && (*hello)["isWritablePrimary"].truthy();
  };
  while (std::ranges::none_of(set.members, is_primary)) pause(set.name + " has no primary");
  report(set.name + " has a primary");
}

// Repeats the command until it succeeds, or fails with `as_good`.
void Assembly::insist(const Node& node, DocumentView command, ErrorCode as_good) const {
  for (;;) {
    try {
      net::call(node.address, command, began_ + kStartLimit);
      return;
    } catch (const Error& error) {
      if (error.code() == as_good) return;
      const std::string failure =
          fmt::format("{} on {} failed: {}", command.front().name, node.name, error.what());
      if (!means_not_yet(error.code())) fail(error.code(), "{}", failure);
      pause(failure);
    }
  }
}

// Waits before another try. Throws if `obstacle` has lasted too long.
void Assembly::pause(std::string_view obstacle) const {
  plan_.check_processes();
  const net::Duration elapsed = net::Clock::now() - began_;
  if (elapsed > kStartLimit) {
    fail(ErrorCode::kExceededTimeLimit, "after {} s, {}; {}", kStartLimit.count(), obstacle,
         plan_.logs);
  }
  // A host that is slow to come, or its name server, should not be asked hundreds of times a
  // second.
  net::sleep_for(std::max<net::Duration>(kPollInterval, elapsed / 100));
}

}  // namespace ostraca::deploy
