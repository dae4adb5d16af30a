#include "shard/migration/donor.h"

#include "shard/migration/placements.h"
#include "shard/migration/transfer.h"

namespace ostraca::shard {
namespace {

constexpr std::chrono::seconds kSilenceLimit{60};

}  // namespace

Donor::Donor(Engine& engine) : engine_(engine) {}
Donor::~Donor() = default;

std::unique_ptr<Transfer> Donor::take(const PullRange& request) {
  const std::lock_guard lock(mutex_);
  const auto found = idle_.find(request.ns);
  if (found == idle_.end() || !found->second.transfer->expects(request)) {
    fail(ErrorCode::kInterruptedDueToReplStateChange,
         "the donor no longer has the transfer of a range of {}", request.ns.full());
  }
  return std::move(idle_.extract(found).mapped().transfer);
}

Document Donor::serve(const PullRange& request, Stamp& last_write) {
  std::unique_ptr<Transfer> transfer =
      request.batch == 0 ? std::make_unique<Transfer>(engine_, request) : take(request);
  Document reply = transfer->next_batch(last_write);

  const std::lock_guard lock(mutex_);
  // Under the mutex, since end() and a step-down miss a transfer that is not idle.
  transfer->require_same_term();
  require_below_fence(engine_.catalog().find(request.ns), request.ns, request.fence);
  if (!transfer->finished()) {
    idle_[request.ns] = {std::move(transfer), net::Clock::now() + kSilenceLimit};
    added_.notify_all();
  }
  return reply;
}

void Donor::end(const Namespace& name, ClusterTime version) {
  const std::lock_guard lock(mutex_);
  const auto found = idle_.find(name);
  if (found != idle_.end() && found->second.transfer->fence() < version) idle_.erase(found);
}

void Donor::run() {
  std::unique_lock lock(mutex_);
  try {
    while (true) {
      const net::Deadline now = net::Clock::now();
      std::erase_if(idle_, [now](const auto& entry) { return entry.second.expiry <= now; });
      net::Deadline next = net::kNever;
      for (const auto& [name, idle] : idle_) next = std::min(next, idle.expiry);
      added_.wait(lock, next);
    }
  } catch (const Error&) {
    idle_.clear();
    throw;
  }
}

}  // namespace ostraca::shard
