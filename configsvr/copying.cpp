#include "configsvr/copying.h"

#include <algorithm>
#include <map>
#include <utility>

#include "server/fail_points.h"
#include "server/log.h"

namespace ostraca::configsvr {
namespace {

using Step = shard::CopyCollection::Step;

constexpr int kMaxAttempts = 12;
// A round of this many changes takes a few milliseconds.
constexpr std::int64_t kFewChanges = 256;
constexpr int kMaxRounds = 8;
constexpr std::size_t kMaxConcurrentSteps = 32;
constexpr std::chrono::seconds kLongestFreeze{10};
constexpr std::chrono::milliseconds kIndexBuildPoll{50};

// In the order of Order. Each holds the fence of the operation that it is for.
constexpr std::string_view kOrderFields[] = {"abortOrdered", "hurryOrdered"};

std::string_view field_of(Order order) { return kOrderFields[static_cast<std::size_t>(order)]; }

// QueryPlanKilled means that a definition changed under the copying.
bool is_worth_another_attempt(ErrorCode code) {
  return is_retryable(code) || code == ErrorCode::kFailedToSatisfyReadPreference ||
         code == ErrorCode::kExceededTimeLimit || code == ErrorCode::kQueryPlanKilled;
}

class Copying {
 public:
  Copying(Cluster& cluster, const Operation& operation, Originals& originals)
      : cluster_(cluster), operation_(operation), originals_(originals) {}

  void attempt() {
    check_abort();
    renew_fence();
    approach();
    reach("caughtUp");
    const net::TimeLimit limit(net::Clock::now() + kLongestFreeze, ErrorCode::kExceededTimeLimit);
    originals_.freeze(fence_);
    reach("frozen");
    // An unsharded collection takes new definitions without asking the config primary.
    if (!survey()) fail(ErrorCode::kQueryPlanKilled, "an index build began before the freeze");
    clone();
    catch_up();
    reach("copied");
  }

  void start_over() { copies_.clear(); }

 private:
  struct Copy {
    shard::CopyCollection request;
    Step next = Step::kBegin;
  };

  bool is_ordered(Order order) const {
    const auto record = cluster_.catalog().get(Table::kOperations, operation_.name);
    return record && (*record)[field_of(order)].identical(operation_.fence);
  }

  void check_abort() const {
    if (is_ordered(Order::kAbort))
      fail(ErrorCode::kReshardCollectionAborted, "{} was aborted", operation_.kind->name);
  }

  void reach(std::string_view phase) const {
    fail_points::at_resharding_phase(phase, [this] { check_abort(); });
    check_abort();
  }

  // Goes on for as long as further rounds promise a shorter freeze.
  void approach() {
    std::int64_t previous = INT64_MAX;
    for (int round = 1; round <= kMaxRounds; ++round) {
      for (; !survey(); net::sleep_for(kIndexBuildPoll)) check_abort();
      clone();
      check_abort();
      const std::int64_t changes = catch_up();
      if (changes <= kFewChanges || changes >= previous || is_ordered(Order::kHurry)) return;
      previous = changes;
    }
  }

  // The version is logged, so that of a later config primary is above this one's fence.
  void renew_fence() {
    const CatalogView view = cluster_.catalog();
    ClusterTime version;
    edit_catalog(cluster_.engine, [&](CatalogEdit& edit) {
      version = edit.tick();
      edit.set(Table::kOperations, Document{{"_id", operation_.name}, {"attemptBegan", version}});
      originals_.renew(edit, view, version);
    });
    originals_.thaw(version);
    fence_ = ClusterTime::from_bits(version.bits() + 1);
  }

  // A copy is kept if its original is the same as before.
  bool survey() {
    std::optional<std::vector<shard::CopyCollection>> wanted = originals_.survey();
    if (!wanted) return false;
    auto earlier = std::exchange(copies_, {});
    for (shard::CopyCollection& request : *wanted) {
      const std::pair key(request.share.ns, request.share.recipient);
      const Copy& known = earlier[key];
      const bool same =
          known.request.share.source == request.share.source &&
          known.request.definition.encode().bytes() == request.definition.encode().bytes();
      copies_[key] = {std::move(request), same ? known.next : Step::kBegin};
    }
    return true;
  }

  void clone() {
    const auto unfinished = [](const Copy& copy) { return copy.next != Step::kCatchUp; };
    while (
        std::ranges::any_of(copies_, [&](const auto& copy) { return unfinished(copy.second); })) {
      take_steps(unfinished);
      reach("cloning");
    }
  }

  std::int64_t catch_up() {
    return take_steps([](const Copy&) { return true; });
  }

  // Gives the number of changes.
  std::int64_t take_steps(FunctionRef<bool(const Copy&)> due) {
    std::int64_t changes = 0;
    auto next = copies_.begin();
    net::run_concurrently(std::min(copies_.size(), kMaxConcurrentSteps), [&](std::size_t) {
      while (next != copies_.end()) {
        Copy& copy = (next++)->second;
        if (!due(copy)) continue;
        const std::int64_t made = take_step(copy);
        changes += made;
      }
    });
    return changes;
  }

  std::int64_t take_step(Copy& copy) {
    copy.request.fence = fence_;
    copy.request.step = std::exchange(copy.next, Step::kBegin);
    const auto reply =
        cluster_.ask(copy.request.share.recipient, copy.request, cluster::Retry::kIfNotRun);
    copy.next = reply.cloned ? Step::kCatchUp : Step::kClone;
    return reply.changes;
  }

  Cluster& cluster_;
  const Operation& operation_;
  Originals& originals_;
  ClusterTime fence_;
  std::map<std::pair<Namespace, std::string>, Copy> copies_;  // By recipient.
};

}  // namespace

void copy_and_freeze(Cluster& cluster, const Operation& operation, Originals& originals) {
  Copying copying(cluster, operation, originals);
  for (int attempt = 1;; ++attempt) {
    try {
      return copying.attempt();
    } catch (const Error& error) {
      net::check_interrupt();
      if (attempt == kMaxAttempts || !is_worth_another_attempt(error.code())) throw;
      log::info("{} of {} tries again: {}", operation.kind->name, operation.name, error.what());
      // A donor's failover has ended every copy, not only those that have noticed.
      if (is_retryable(error.code())) copying.start_over();
    }
  }
}

void give_order(Cluster& cluster, const Operation& operation, Order order) {
  const Document fields{{"_id", operation.name}, {field_of(order), operation.fence}};
  edit_catalog(cluster.engine,
               [&fields](CatalogEdit& edit) { edit.update(Table::kOperations, fields); });
}

}  // namespace ostraca::configsvr
