#pragma once

#include <memory>
#include <vector>

#include "server/commands/query.h"
#include "server/net/task.h"

namespace ostraca::shard {

// A query that has been planned and opened, but not run.
struct PlannedQuery {
  const query::Pipeline& pipeline;  // This node's part.
  const query::Source* scan = nullptr;
  std::vector<std::unique_ptr<query::Source>> rejected;
  net::Deadline started = net::Clock::now();
};

// The reply to explain. It runs the query if the verbosity asks for statistics, but writes nothing.
Document describe_query(const Context& context, const Arguments& command, Query& query,
                        const PlannedQuery& planned, query::Verbosity verbosity);

}  // namespace ostraca::shard
