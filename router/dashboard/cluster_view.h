#pragma once

#include <chrono>
#include <string_view>

#include "router/dashboard/sources.h"

namespace ostraca::router {

// Asks the config primary and then every process. Whatever does not answer is reported as such.
//
//   time, router, version
//   catalog:  cluster::SurveyCluster's reply, or else catalogFailure: why there is none
//   sets:     [{name, role, draining, zones, members, work}], routers first and config servers
//   last.
//             A member is {address, failure} or {address, ...ReportNode's vitals}
//   plots:    of the shard that is named `plotted`; if none is, of the routers
//   slow:     those that are running, the longest first, and then the newest
Document view_cluster(const Sources& sources, std::chrono::seconds window,
                      std::string_view plotted);

}  // namespace ostraca::router
