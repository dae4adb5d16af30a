#pragma once

#include <functional>
#include <memory>

#include "shard/planner/plan.h"
#include "shard/planner/scan_source.h"

namespace ostraca::shard {

// Serves a search of a time-series collection that has no sort and no limit. It can feed a $group
// from columns; otherwise `serve` makes the Source of its rows.
std::unique_ptr<query::Source> open_series(
    const ReadScope& scope, const RecordSearch& search,
    std::function<std::unique_ptr<query::Source>(Plan)> serve);

}  // namespace ostraca::shard
