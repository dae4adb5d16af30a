#include "shard/commands/tailing.h"

#include "server/query/match/filter.h"
#include "server/query/match/searches.h"
#include "shard/index/stored_record.h"
#include "shard/storage/table_ranges.h"
#include "shard/transaction/sequencer.h"

namespace ostraca::shard {
namespace {

constexpr int kMaxRecordsAtOnce = 4096;

class CappedFeed final : public Feed {
 public:
  CappedFeed(Engine& engine, const Collection& collection, const query::ScanRequest& request)
      : Feed("COLLSCAN"),
        engine_(engine),
        name_(collection.name),
        table_(collection.table),
        uuid_(collection.uuid),
        filter_(request.filter ? *request.filter : query::Filter()),
        remaining_(request.limit.value_or(INT64_MAX)) {}

  bool wait(net::Deadline deadline) override {
    if (!at_end_) return true;
    return net::Clock::now() < deadline && engine_.sequencer().wait_for_applied_time(
                                               ClusterTime::from_bits(seen_.bits() + 1), deadline);
  }

 private:
  // It holds no snapshot between batches, so it may stay open for ever.
  bool add_rows(query::Batch& batch) override {
    const ReadView view = engine_.read(name_);
    if (!view.entry.collection || view.entry.collection->uuid != uuid_) {
      fail(ErrorCode::kQueryPlanKilled, "{} has been dropped or renamed", name_.full());
    }
    seen_ = view.snapshot.time();
    // Most writes that wake it are to other collections.
    const RecordId newest{view.entry.collection->totals->last_record.load()};
    at_end_ = remaining_ == 0 || (!last_key_.empty() && trailing_record_id(last_key_) == newest);
    if (at_end_) return true;

    const auto cursor = resume(view.snapshot);
    RecordReader reader(view.snapshot, *view.entry.collection);
    for (int read = 0; read < kMaxRecordsAtOnce && cursor->valid(); ++read, cursor->next()) {
      if (batch.full() || remaining_ == 0) break;
      last_key_ = cursor->key();
      const DocumentView document = reader.read(*cursor);
      if (!filter_.matches(document)) continue;
      batch.add_copy(document);
      --remaining_;
    }
    at_end_ = !cursor->valid();
    view.snapshot.require_live(table_);
    return true;
  }

  std::unique_ptr<Cursor> resume(const Snapshot& snapshot) const {
    if (last_key_.empty()) return snapshot.scan(table_prefix(table_), table_end(table_));
    auto cursor = snapshot.scan(last_key_, table_end(table_));
    // Later records may have gone with it, unseen.
    if (!cursor->valid() || cursor->key() != last_key_) {
      fail(ErrorCode::kCappedPositionLost, "The cursor's last document has left {}", name_.full());
    }
    cursor->next();
    return cursor;
  }

  Engine& engine_;
  Namespace name_;
  TableId table_;
  Uuid uuid_;
  query::Filter filter_;
  std::int64_t remaining_;
  std::string last_key_;
  ClusterTime seen_;
  bool at_end_ = false;
};

void require_plain_scan(const query::ScanRequest& request) {
  if (request.filter && (query::find_search(*request.filter, query::Test::kText) != nullptr ||
                         query::find_search(*request.filter, query::Test::kNear) != nullptr)) {
    fail(ErrorCode::kBadValue, "A tailable cursor takes neither $text nor $near");
  }
  if (request.metadata != 0 || !request.min.empty() || !request.max.empty()) {
    unsupported("a tailable cursor with min, max, showRecordId, returnKey or $meta");
  }
}

}  // namespace

std::unique_ptr<Feed> tail_collection(Engine& engine, const ReadView& view,
                                      const query::ScanRequest& request) {
  require_plain_scan(request);
  const Collection* collection = view.entry.collection.get();
  if (collection == nullptr) return nullptr;
  if (!collection->is_capped()) {
    fail(collection->series ? ErrorCode::kInvalidPipelineOperator : ErrorCode::kBadValue,
         "A tailable cursor needs a capped collection, and {} is not one", collection->name.full());
  }
  ++collection->totals->tailable_scans;
  if (is_empty(view.snapshot, collection->table)) return nullptr;
  return std::make_unique<CappedFeed>(engine, *collection, request);
}

}  // namespace ostraca::shard
