#pragma once

#include "router/errand.h"
#include "server/commands/query.h"

namespace ostraca::router {

// How a pipeline that starts with a scan is shared out.
struct ReadPlan {
  ReadPlan(const RoutingTable& table, const query::Pipeline& pipeline);

  std::vector<Target> targets;
  bool split = false;  // Otherwise the one target runs all of it.
};

}  // namespace ostraca::router
