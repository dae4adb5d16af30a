#pragma once

#include "shard/planner/plan.h"

// The functions of access_path.cpp's rows for geospatial and text indexes.
namespace ostraca::shard {

query::IntervalSet cell_bounds(const Index& index, std::size_t field, const query::Filter& filter);
std::optional<Plan> near_plan(const Collection& collection, const RecordSearch& search);
std::optional<Plan> text_plan(const Collection& collection, const RecordSearch& search);

}  // namespace ostraca::shard
