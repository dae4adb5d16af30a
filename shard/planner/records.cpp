#include "shard/planner/records.h"

#include <algorithm>

#include "proto/invariant.h"
#include "server/cluster/key_ranges.h"
#include "server/cluster/shard_key.h"
#include "server/net/task.h"
#include "server/query/pipeline/sort_pattern.h"
#include "shard/planner/runner.h"

namespace ostraca::shard {
namespace {

// A trip to a worker thread costs as much as some tens of steps, so a plan has this many on the
// loop, and each later batch enough for a page of results.
constexpr std::int64_t kFirstStepsOnLoop = 384;
constexpr std::int64_t kLaterStepsOnLoop = 128;
constexpr int kStepsPerTrip = 1 << 16;
constexpr int kStepsOnWorker = 1024;  // A caller that is already there saves no trip by more.
constexpr int kStepsPerInterruptCheck = 256;

}  // namespace

bool Ownership::in_ranges(DocumentView document) const {
  return ranges_->contains(key_->key_of(document));
}

void Ownership::add_needed_fields(query::NeededFields& needed) const {
  if (!filters()) return;
  for (const query::FieldPath& path : key_->paths()) needed.add(path.dotted());
}

void ScanRunner::run(Sink sink) {
  net::cooperate();
  bool going = !done();
  const std::int64_t loop_end = std::max(kFirstStepsOnLoop, steps_ + kLaterStepsOnLoop);
  while (going && steps_ < loop_end && !context_.missed_cache) going = take_step(sink);
  if (going) {
    const int steps = net::Loop::current() != nullptr ? kStepsPerTrip : kStepsOnWorker;
    net::run_blocking([&] {
      for (int step = 1; step <= steps && take_step(sink); ++step) {
        if (step % kStepsPerInterruptCheck == 0) net::check_interrupt();
      }
    });
  }
  require_live();
  if (context_.indexes_read != counted_indexes_) count_index_use();
}

void ScanRunner::count_index_use() {
  std::uint64_t rest = context_.indexes_read & ~counted_indexes_;
  for (; rest != 0; rest &= rest - 1) collection_->indexes[std::countr_zero(rest)].count_use();
  counted_indexes_ |= context_.indexes_read;
}

bool ScanRunner::take_step(Sink sink) {
  ++steps_;
  if (!scan_->advance()) return !scan_->done();
  --remaining_;
  const bool last = done();
  return sink(scan_->record(), last) && !last;
}

void ScanRunner::require_live() const {
  snapshot_.require_live(collection_->table);
  for (std::uint64_t rest = context_.indexes_read; rest != 0; rest &= rest - 1) {
    snapshot_.require_live(collection_->indexes[std::countr_zero(rest)].table);
  }
}

RecordStream::RecordStream(std::unique_ptr<ScanRunner> runner) : runner_(std::move(runner)) {}
RecordStream::RecordStream(RecordStream&&) noexcept = default;
RecordStream& RecordStream::operator=(RecordStream&&) noexcept = default;
RecordStream::~RecordStream() = default;

std::span<const Record> RecordStream::next(std::size_t wanted) {
  records_.clear();
  arena_.clear();
  while (records_.empty() && !runner_->done()) {
    runner_->run([&](const Record& record, bool last) {
      records_.push_back(last ? record : Record{record.id, arena_.copy_document(record.document)});
      return records_.size() < wanted && arena_.used_bytes() < query::Batch::kTargetBytes;
    });
  }
  return records_;
}

query::Examined RecordStream::examined() const { return runner_->context().examined; }

void RecordStream::explain(Builder& out) const {
  runner_->scan().explain(out, query::Verbosity::kQueryPlanner);
}

RecordStream find_records(const Snapshot& snapshot, std::shared_ptr<const Collection> collection,
                          const RecordSearch& search) {
  Plan plan = choose_plan(snapshot, *collection, search);
  if (plan.kind == Plan::Kind::kCollection) ++collection->totals->scans;
  const bool sorted = plan.sorted;
  auto runner = std::make_unique<ScanRunner>(snapshot, std::move(collection));
  ScanContext& context = runner->context();
  if (search.omits_long_arrays) context.needed = {};
  if (search.sort != nullptr) search.sort->add_needed_fields(context.needed);
  std::unique_ptr<Scan> scan = start_plan(context, std::move(plan), search.ownership, true);
  if (!sorted && context.collection.series) {
    INVARIANT(search.limit == 1);  // A measurement cannot be fetched again.
    scan = least_record(std::move(scan), *search.sort);
  } else if (!sorted) {
    scan = fetch(context, sort_records(std::move(scan), *search.sort, search.limit), {});
  }
  runner->start(std::move(scan), search.limit);
  return RecordStream(std::move(runner));
}

RecordStream find_records_in_range(const Snapshot& snapshot,
                                   std::shared_ptr<const Collection> collection, const Index& index,
                                   std::string_view min, std::string_view max) {
  auto runner = std::make_unique<ScanRunner>(snapshot, std::move(collection));
  ScanContext& context = runner->context();
  IndexAccess access{.index = &index, .key_range = {{std::string(min), std::string(max)}}};
  std::unique_ptr<Scan> keys = scan_index(context, std::move(access), KeyUse::kLocate, {});
  runner->leave_uncounted();
  runner->start(fetch(context, std::move(keys), {}), std::nullopt);
  return RecordStream(std::move(runner));
}

}  // namespace ostraca::shard
