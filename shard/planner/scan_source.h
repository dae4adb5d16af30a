#pragma once

#include <memory>
#include <vector>

#include "server/query/environment.h"
#include "server/query/pause.h"
#include "server/query/source.h"
#include "shard/planner/ownership.h"
#include "shard/transaction/engine.h"

namespace ostraca::shard {

// What a query reads, and how.
struct ReadScope {
  ReadView view;
  Ownership ownership;
  // The answer need not be that of the snapshot's very time, so a count of everything may come
  // from the collection's totals.
  bool latest = false;
  query::Pausables* pausables = nullptr;  // Must outlive the scans.
};

// Plans the request and serves it. The source refers only to the environment and to the bytes that
// the request was parsed from. Throws Error(BadValue) for a hint that names no index.
// For explain, `rejected` gets the plans that were not chosen.
std::unique_ptr<query::Source> open_scan(
    const ReadScope& scope, const query::ScanRequest& request,
    const query::Environment& environment,
    std::vector<std::unique_ptr<query::Source>>* rejected = nullptr);

}  // namespace ostraca::shard
