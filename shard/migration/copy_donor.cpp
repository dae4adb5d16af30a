#include "shard/migration/copy_donor.h"

#include "server/net/sync.h"
#include "shard/catalog/owning.h"
#include "shard/migration/copier.h"
#include "shard/migration/switchover.h"

namespace ostraca::shard {
namespace {

// No range of the collection moves while it is being copied.
Copier::Selector selector_for(const CatalogEntry& entry, const Share& share) {
  const auto filtered = entry.sharded() && entry.placement->has_orphans ? entry.placement : nullptr;
  std::optional<cluster::ShardKey> key;
  if (!share.key.empty()) key.emplace(share.key);
  return [filtered, key, ranges = share.ranges](DocumentView document) {
    if (filtered && !is_owned(*filtered, document)) return false;
    return !key || ranges.contains(key->key_of(document));
  };
}

}  // namespace

class CopyDonor::Source {
 public:
  Source(Engine& engine, const CatalogEntry& entry, const PullCopy& first)
      : engine_(engine),
        fence_(first.fence),
        collection_(entry.collection),
        copier_(engine, collection_, selector_for(entry, first.share)) {}

  ClusterTime fence() const { return fence_; }
  void require_same_term() const { copier_.require_same_term(); }

  Document serve(const PullCopy& request) {
    const std::lock_guard lock(serving_);
    if (request.step == PullCopy::Step::kRound) begin_round(request.time);
    Document batch = copier_.next_batch(PullRange::End::kRound);
    require_same_term();
    return batch;
  }

 private:
  void begin_round(std::optional<ClusterTime> time) {
    // A deposed primary would lack the last writes before the freeze.
    engine_.confirm_primary();
    const Snapshot snapshot =
        time ? engine_.snapshot_at(*time) : engine_.read(collection_->name).snapshot;
    if (std::exchange(begun_, true)) return copier_.begin_round(snapshot);
    copier_.begin_copy(snapshot, find_records(snapshot, collection_, {}));
  }

  Engine& engine_;
  ClusterTime fence_;
  std::shared_ptr<const Collection> collection_;
  net::Mutex serving_;
  Copier copier_;
  bool begun_ = false;
};

Document CopyDonor::open(const PullCopy& request) {
  const Namespace& name = request.share.ns;
  const CatalogEntry entry = engine_.read(name).entry;
  if (entry.uuid() != request.share.source) {
    fail(ErrorCode::kQueryPlanKilled, "{} was dropped or renamed before it was copied",
         name.full());
  }
  auto source = std::make_shared<Source>(engine_, entry, request);
  const std::lock_guard lock(mutex_);
  // Under the mutex, since discard() and a step-down miss a source that is not listed.
  source->require_same_term();
  require_still_copying(engine_.catalog().find(name), name, request.fence);
  sources_[{name, request.share.recipient}] = std::move(source);
  return {{PullCopy::kDocuments, entry.collection->totals->documents.load()}};
}

// The fence keeps a late request from taking a batch that a later one is due.
std::shared_ptr<CopyDonor::Source> CopyDonor::find(const PullCopy& request) {
  const Namespace& name = request.share.ns;
  const std::lock_guard lock(mutex_);
  require_still_copying(engine_.catalog().find(name), name, request.fence);
  const auto found = sources_.find({name, request.share.recipient});
  if (found != sources_.end()) return found->second;
  fail(ErrorCode::kInterruptedDueToReplStateChange, "the donor of {} has changed its primary",
       name.full());
}

Document CopyDonor::serve(const PullCopy& request) {
  return request.step == PullCopy::Step::kOpen ? open(request) : find(request)->serve(request);
}

void CopyDonor::discard(const DiscardCopies& request) {
  const std::lock_guard lock(mutex_);
  std::erase_if(sources_, [&request](const auto& listed) {
    return request.covers(listed.first.first) && listed.second->fence() <= request.version;
  });
}

void CopyDonor::run() {
  try {
    net::Event().wait();
  } catch (const Error&) {
    const std::lock_guard lock(mutex_);
    sources_.clear();
    throw;
  }
}

}  // namespace ostraca::shard
