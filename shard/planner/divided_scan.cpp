#include "shard/planner/divided_scan.h"

#include "server/query/machine.h"
#include "server/query/pipeline/parallel_scan.h"
#include "server/query/pipeline/selecting_stages.h"
#include "shard/storage/table_ranges.h"

namespace ostraca::shard {

bool is_worth_dividing(const Collection& collection, const Plan& plan,
                       const query::ScanRequest& request, const query::Environment& environment) {
  if (plan.kind != Plan::Kind::kCollection || plan.direction != Direction::kAscending) return false;
  if (plan.sorted && (request.limit || request.sort)) return false;
  if (plan.residual.empty() && !request.sort && request.needed.needs_everything()) return false;
  const query::Machine* machine = environment.machine;
  return machine != nullptr && machine->cores() > 1 &&
         machine->is_large_scan(collection.totals->documents);
}

std::unique_ptr<query::Source> open_divided(const ReadScope& scope, ScopedOpener open,
                                            const query::ScanRequest& request,
                                            const query::Environment& environment) {
  const Collection& collection = *scope.view.entry.collection;
  const TableRanges ranges(scope.view.snapshot, collection.table);
  auto scan = std::make_unique<query::ParallelScan>(
      [scope, ranges, open = std::move(open)](std::size_t range, std::size_t count) {
        ReadScope confined = scope;
        confined.view.snapshot.confine(ranges.start(range, count), ranges.start(range + 1, count));
        return open(confined);
      },
      collection.totals->documents, environment);
  if (!request.sort) return scan;
  const query::StagePtr sort = std::make_shared<query::SortStage>(request.sort, request.limit);
  return query::open_stages({&sort, 1}, {std::move(scan), environment, request.needed});
}

}  // namespace ostraca::shard
