#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "server/monitoring/counters.h"
#include "server/monitoring/operations.h"
#include "server/monitoring/profiler.h"
#include "server/monitoring/slow_commands.h"
#include "server/monitoring/usage.h"
#include "server/process/options.h"

namespace ostraca {

// All that a process knows of its own work. The node sets the hooks before the server starts.
struct Monitoring {
  Monitoring(const Options& options, Parameters& parameters)
      : host(fmt::format("{}:{}", net::host_name(), options.port)),
        usage(options.program != Program::kRouter),
        profiler(parameters) {}

  const std::string host;
  Counters counters;
  OperationTable operations;
  UsageTable usage;
  Profiler profiler;
  SlowCommands slow_commands;

  // The node's own parts of serverStatus.
  struct Section {
    std::string_view name;
    std::function<Document()> read;
  };
  std::vector<Section> sections;
  // The open transactions that are between two statements.
  std::function<std::vector<TransactionId>()> idle_transactions;
  // Rows of $currentOp for work that outlasts any one command.
  std::function<std::vector<Document>()> background_work;
};

}  // namespace ostraca
