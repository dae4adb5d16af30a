#include <fmt/core.h>

#include <algorithm>

#include "deploy/processes.h"
#include "deploy/subcommands.h"
#include "deploy/talk.h"
#include "deploy/tls.h"

namespace ostraca::deploy {
namespace {

enum class State { kStopped, kSilent, kWaiting, kSecondary, kPrimary, kRouting };

// In the order of State.
constexpr std::string_view kStateNames[] = {"stopped",   "not answering", "starting",
                                            "secondary", "primary",       "running"};

struct Report {
  Node node;
  std::optional<pid_t> pid;
  State state = State::kStopped;
};

State ask_state(const Node& node) {
  const std::optional<Document> hello = try_hello(node);
  if (!hello) return State::kSilent;
  if (node.program == Program::kRouter) return State::kRouting;
  if ((*hello)["isWritablePrimary"].truthy()) return State::kPrimary;
  return (*hello)["secondary"].truthy() ? State::kSecondary : State::kWaiting;
}

std::vector<Report> survey(const Layout& layout) {
  std::vector<Report> reports;
  for (const Node& node : layout.nodes()) reports.push_back({node, running_pid(node)});
  run_in_fiber([&] {
    net::run_concurrently(reports.size(), [&](std::size_t i) {
      if (reports[i].pid) reports[i].state = ask_state(reports[i].node);
    });
  });
  return reports;
}

// Empty if all is well.
std::string find_trouble(const Layout& layout, const std::vector<Report>& reports) {
  const auto stopped = std::ranges::count(reports, State::kStopped, &Report::state);
  if (path_exists(layout.restore_mark())) return "The restore into this cluster has not finished.";
  if (stopped == std::ssize(reports)) return "The cluster is down; `ostraca up` starts it.";
  if (stopped > 0) return "Some processes are stopped; `ostraca up` starts them.";
  if (!layout.assembled) return "The first start is not finished; `ostraca up` resumes it.";
  for (const Report& report : reports) {
    if (report.state >= State::kSecondary) continue;
    return fmt::format("{} is not ready; see {}.", report.node.name, report.node.log_path());
  }
  for (const ReplicaSet& set : layout.sets()) {
    const auto leads = [&](const Report& report) {
      return report.node.set == set.name && report.state == State::kPrimary;
    };
    if (std::ranges::none_of(reports, leads)) return set.name + " has no primary.";
  }
  return "";
}

}  // namespace

int run_status(const Arguments& arguments) {
  constexpr std::string_view kRow = "{:<13} {:<17} {:<8} {}\n";
  const Layout layout = Layout::require(arguments.folder());
  use_cluster_tls(layout);
  const std::vector<Report> reports = survey(layout);
  fmt::print(kRow, "NODE", "ADDRESS", "PID", "STATE");
  for (const Report& report : reports) {
    fmt::print(kRow, report.node.name, report.node.address.to_string(),
               report.pid ? std::to_string(*report.pid) : "-",
               kStateNames[static_cast<std::size_t>(report.state)]);
  }
  const std::string trouble = find_trouble(layout, reports);
  fmt::print("\n{}\n", trouble.empty() ? "The cluster is ready at " + layout.uri() : trouble);
  if (layout.http_port != 0 && reports.front().state == State::kRouting) {
    fmt::print("The dashboard is at {}\n", layout.dashboard_url());
  }
  return trouble.empty() ? 0 : 1;
}

}  // namespace ostraca::deploy
