#pragma once

#include <functional>
#include <memory>

#include "shard/planner/plan.h"
#include "shard/planner/scan_source.h"

namespace ostraca::shard {

// Opens a plan's scan, without its sort, in that scope. Any thread.
using ScopedOpener = std::function<std::unique_ptr<query::Source>(const ReadScope& scope)>;

// Whether the plan reads a large collection to its end, and has work to do on each document.
bool is_worth_dividing(const Collection& collection, const Plan& plan,
                       const query::ScanRequest& request, const query::Environment& environment);

// Serves the request on every core, by opening the scan on one range of records after another.
std::unique_ptr<query::Source> open_divided(const ReadScope& scope, ScopedOpener open,
                                            const query::ScanRequest& request,
                                            const query::Environment& environment);

}  // namespace ostraca::shard
