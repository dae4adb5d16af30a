#include "router/key_hold.h"

#include <algorithm>

#include "server/log.h"

namespace ostraca::router {
namespace {

using cluster::RemoteCommand;

constexpr std::chrono::seconds kRenewalPeriod{1};
constexpr std::chrono::milliseconds kRetakePause{5};

}  // namespace

KeyHold::~KeyHold() {
  renewal_.stop();
  const Document request = encode(Step::kRelease);
  for (cluster::ReplicaSetClient* shard : shards_) {
    try {
      const RemoteCommand unawaited(*shard, {.body = request});
    } catch (const Error& error) {
      log::debug("A hold on {} is left to expire: {}", shard->name(), error.what());
    }
  }
}

std::optional<Error> KeyHold::take(std::vector<Target> targets) {
  // In one order, so that two writes do not each wait on a shard that the other has.
  std::ranges::sort(targets, {}, [](const Target& target) { return target.shard->name(); });
  renewal_.spawn(*net::Loop::current(), [this] { keep_renewing(); });
  while (true) {
    std::optional<Error> error = try_take(targets);
    if (!error || error->code() != ErrorCode::kLockTimeout) return error;
    release();
    net::sleep_for(kRetakePause);
  }
}

std::optional<Error> KeyHold::try_take(std::span<const Target> targets) {
  request_.id = Uuid::generate();
  for (const Target& target : targets) {
    shards_.push_back(target.shard);
    const Document request = encode(Step::kTake, target.version.value_or(ClusterTime()));
    RemoteReply reply = RemoteCommand(*target.shard, {.body = request}).wait();
    if (reply.error) return std::move(reply.error);
  }
  return std::nullopt;
}

bool KeyHold::release() {
  const bool kept = ask_all(Step::kRelease);
  shards_.clear();
  return kept;
}

// A renewal that fails needs no report: if the hold is lost, the release says so.
void KeyHold::keep_renewing() {
  while (true) {
    net::sleep_for(kRenewalPeriod);
    try {
      const net::TimeLimit limit(net::Clock::now() + kRenewalPeriod, ErrorCode::kExceededTimeLimit);
      ask_all(Step::kRenew);
    } catch (const Error& error) {
      if (error.code() != ErrorCode::kExceededTimeLimit) throw;
    }
  }
}

bool KeyHold::ask_all(Step step) {
  const Document request = encode(step);
  std::vector<RemoteCommand> sent;
  sent.reserve(shards_.size());
  for (cluster::ReplicaSetClient* shard : shards_) {
    sent.emplace_back(*shard, cluster::RemoteRequest{.body = request});
  }
  bool kept = true;
  for (RemoteCommand& one : sent) kept = !one.wait().error && kept;
  return kept;
}

Document KeyHold::encode(Step step, ClusterTime version) const {
  return cluster::HoldKeys{request_.ns, request_.id, step, version}.encode();
}

}  // namespace ostraca::router
