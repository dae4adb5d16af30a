#include "shard/migration/transfer.h"

#include "server/fail_points.h"
#include "shard/migration/range_search.h"

namespace ostraca::shard {
namespace {

// A round of this many changed records takes a few milliseconds.
constexpr std::size_t kFewChanges = 256;
// If changes keep coming faster than they are sent, multi-document writes are held back from the
// first of these rounds on, and all writes in the second.
constexpr int kLullRound = 4;
constexpr int kLastRound = 8;

CatalogEntry require_owner(Engine& engine, const PullRange& request) {
  CatalogEntry entry = engine.read(request.ns).entry;
  require_below_fence(entry, request.ns, request.fence);
  require_shard_key_index(entry, request.ns);
  if (request.range.empty()) fail(ErrorCode::kBadValue, "the range to move is empty");
  cluster::KeyRanges foreign(request.range);
  foreign.subtract(entry.placement->owned);
  if (!foreign.empty()) {
    fail(ErrorCode::kIllegalOperation, "this shard does not own the range of {} that is to move",
         request.ns.full());
  }
  return entry;
}

}  // namespace

Transfer::Transfer(Engine& engine, const PullRange& first)
    : engine_(engine),
      next_(first),
      entry_(require_owner(engine, first)),
      copier_(engine, entry_.collection, [this](DocumentView document) {
        return next_.range.contains(entry_.placement->key->key_of(document));
      }) {
  const Snapshot snapshot = engine.read(first.ns).snapshot;
  search_ranges({snapshot, entry_}, first.ns, cluster::KeyRanges(first.range),
                [&](RecordStream records) { copier_.begin_copy(snapshot, std::move(records)); });
}

Document Transfer::next_batch(Stamp& last_write) {
  if (copier_.round_over()) begin_round(last_write);
  ++next_.batch;
  return copier_.next_batch(frozen_ ? PullRange::End::kTransfer : PullRange::End::kRound);
}

void Transfer::begin_round(Stamp& last_write) {
  const Namespace& name = next_.ns;
  fail_points::at_migration_phase("catchingUp");
  ++round_;
  if (!lull_ && (copier_.count_changes() <= kFewChanges || round_ >= kLullRound)) {
    lull_.emplace(engine_, name);
  }
  // A write that had to be waited for may have left too much for a short freeze.
  if (lull_ && (copier_.count_changes() <= kFewChanges || round_ >= kLastRound)) {
    Writer writer(engine_, last_write);
    writer.run([&] {
      require_same_term();
      require_below_fence(writer.open(name), name, next_.fence);
      freeze(writer, name, next_.range);
    });
    frozen_ = true;
    lull_.reset();
  }
  copier_.begin_round(engine_.read(name).snapshot);
}

}  // namespace ostraca::shard
