#include "router/fresh_time.h"

#include <algorithm>

#include "server/cluster/transaction_messages.h"
#include "server/log.h"

namespace ostraca::router {
namespace {

using cluster::ReadClock;
using cluster::ReplicaSetClient;

constexpr std::chrono::milliseconds kRoundPatience{150};
constexpr std::chrono::milliseconds kPauseBetweenChecks{50};

std::optional<ClusterTime> answer_in_time(cluster::RemoteCommand& command) {
  try {
    const net::TimeLimit limit(net::Clock::now() + kRoundPatience, ErrorCode::kExceededTimeLimit);
    const cluster::RemoteReply reply = command.wait();
    reply.require_ok();
    return ReadClock::Reply::decode(reply.body).time;
  } catch (const Error&) {
    net::check_interrupt();
    return std::nullopt;
  }
}

}  // namespace

bool FreshTime::covers(const ReplicaSetClient& shard) const {
  return std::ranges::find(shards, &shard) != shards.end();
}

std::shared_ptr<const FreshTime> TimeRounds::next() {
  rounds_.run({}, [this] { run_round(); });
  const std::lock_guard lock(mutex_);
  return latest_;
}

void TimeRounds::run_round() {
  static const Document request = ReadClock::encode();
  std::vector<ReplicaSetClient*> asked = shards_.all();
  {
    const std::lock_guard lock(mutex_);
    for (ReplicaSetClient* shard : absent_) std::erase(asked, shard);
  }
  std::vector<cluster::RemoteCommand> commands;
  commands.reserve(asked.size());
  for (ReplicaSetClient* shard : asked) {
    commands.emplace_back(*shard, cluster::RemoteRequest{.body = request});
  }
  auto fresh = std::make_shared<FreshTime>();
  for (std::size_t i = 0; i < asked.size(); ++i) {
    if (const std::optional<ClusterTime> time = answer_in_time(commands[i])) {
      fresh->time = std::max(fresh->time, *time);
      fresh->shards.push_back(asked[i]);
    } else {
      leave_out(*asked[i]);
    }
  }
  const std::lock_guard lock(mutex_);
  latest_ = std::move(fresh);
}

ClusterTime TimeRounds::ask(ReplicaSetClient& shard) {
  const ClusterTime time = ReadClock::Reply::decode(shard.run(ReadClock::encode())).time;
  const std::lock_guard lock(mutex_);
  std::erase(absent_, &shard);
  return time;
}

void TimeRounds::leave_out(ReplicaSetClient& shard) {
  {
    const std::lock_guard lock(mutex_);
    absent_.push_back(&shard);
    if (std::ranges::find(awaited_, &shard) != awaited_.end()) return;
    awaited_.push_back(&shard);
  }
  tasks_.spawn(loop_, [this, &shard] { await_return(shard); });
}

void TimeRounds::await_return(ReplicaSetClient& shard) {
  while (true) {
    try {
      ask(shard);
    } catch (const Error& error) {
      log::debug("{} does not tell its time: {}", shard.name(), error.what());
      net::sleep_for(kPauseBetweenChecks);
    }
    const std::lock_guard lock(mutex_);
    if (shard.is_retired()) std::erase(absent_, &shard);
    if (std::ranges::find(absent_, &shard) != absent_.end()) continue;
    std::erase(awaited_, &shard);
    return;
  }
}

}  // namespace ostraca::router
