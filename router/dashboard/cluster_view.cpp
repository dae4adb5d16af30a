#include "router/dashboard/cluster_view.h"

#include <algorithm>
#include <functional>
#include <span>
#include <utility>
#include <vector>

#include "router/dashboard/plots.h"
#include "router/presence.h"
#include "server/cluster/survey_messages.h"
#include "server/monitoring/monitoring.h"
#include "server/monitoring/node_report.h"
#include "server/version.h"

namespace ostraca::router {
namespace {

constexpr std::size_t kMaxSlowRows = 100;

enum class Role { kRouters, kShard, kConfig };
constexpr std::string_view kRoleNames[] = {"routers", "shard", "config"};

struct Process {
  std::string address;
  bool is_self = false;
  ReportNode::Reply report;
  std::string failure;
};

struct Set {
  Role role;
  std::string name;
  std::vector<Process> processes;
  cluster::ShardEntry entry;
};

Set make_set(Role role, std::string name, const cluster::ConnectionString& seeds) {
  Set set{role, std::move(name)};
  for (const net::Address& host : seeds.hosts) set.processes.push_back({host.to_string()});
  return set;
}

// A loopback address that a router on another machine has given would lead to a stranger here.
bool is_reachable(std::string_view name, std::string_view address) {
  const bool is_local = net::is_loopback(address) || address.starts_with("localhost:");
  return !is_local || name.starts_with(net::host_name() + ':');
}

Set list_routers(Server& server, const Fields& catalog) {
  const std::string& own_name = server.monitoring().host;
  Set set{Role::kRouters, "routers", {{own_address(server.options()), true}}};
  for (const DocumentView document : catalog.documents("routers")) {
    const Fields router(document, "router");
    const std::string_view name = router.string("_id");
    if (name == own_name || !is_reachable(name, router.string("address"))) continue;
    set.processes.push_back({std::string(router.string("address"))});
  }
  return set;
}

// Without the catalog, the shards are those that this router has been following.
std::vector<Set> list_sets(const Sources& sources, const Fields& catalog) {
  std::vector<Set> sets{list_routers(sources.server, catalog)};
  for (const DocumentView document : catalog.documents("shards")) {
    cluster::ShardEntry entry = cluster::ShardEntry::decode(document);
    sets.push_back(
        make_set(Role::kShard, entry.name, sources.shards.add(entry).connection_string()));
    sets.back().entry = std::move(entry);
  }
  if (!catalog.has("shards")) {
    for (const cluster::ReplicaSetClient* shard : sources.shards.all()) {
      sets.push_back(make_set(Role::kShard, shard->name(), shard->connection_string()));
    }
  }
  sets.push_back(make_set(Role::kConfig, "config", sources.config.connection_string()));
  return sets;
}

void ask_all(Server& server, std::span<Process> processes, const ReportNode& request) {
  net::run_concurrently(processes.size(), [&](std::size_t i) {
    Process& process = processes[i];
    process.failure = failure_of(kAnswerPatience, [&] {
      process.report =
          process.is_self
              ? report_node(server, request)
              : ReportNode::Reply::decode(
                    net::call(net::Address::parse(process.address), request.encode(), net::kNever));
    });
  });
}

// Only the primary names the hidden members.
void ask_set(Server& server, Set& set, const ReportNode& request) {
  std::vector<Process>& processes = set.processes;
  ask_all(server, processes, request);
  const std::size_t listed = processes.size();
  for (std::size_t i = 0; i < listed; ++i) {
    const Document replication(
        Fields(processes[i].report.vitals, "vitals").document_or_empty("replication"));
    for (const DocumentView member : Fields(replication, "replication").documents("members")) {
      const std::string_view host = Fields(member, "member").string("name");
      if (std::ranges::count(processes, host, &Process::address) > 0) continue;
      processes.push_back({std::string(host)});
    }
  }
  ask_all(server, std::span(processes).subspan(listed), request);
  std::ranges::sort(processes, {}, &Process::address);
}

Document describe_set(const Set& set) {
  Builder out;
  out.add("name", set.name).add("role", kRoleNames[static_cast<std::size_t>(set.role)]);
  out.add("draining", set.entry.draining).open_array("zones");
  for (const std::string& zone : set.entry.zones) out.push(zone);
  out.close().open_array("members");
  for (const Process& process : set.processes) {
    out.push_document().add("address", process.address).add_all(process.report.vitals);
    if (process.is_self) out.add("self", true);
    if (!process.failure.empty()) out.add("failure", process.failure);
    out.close();
  }
  out.close().open_array("work");
  for (const Process& process : set.processes) {
    for (const Document& row : process.report.work) {
      out.push(Document{{"ns", row["ns"]},
                        {"state", row["recipientState"]},
                        {"documents", row["documentsCopied"]},
                        {"expected", row["approxDocumentsToCopy"]},
                        {"bytes", row["bytesCopied"]}});
    }
  }
  return out.close().finish();
}

std::vector<Workload> sum_history(const Set& set, const Bins& bins) {
  std::vector<Workload> sums(bins.count());
  for (const Process& process : set.processes) {
    const std::vector<Workload>& history = process.report.history;
    for (std::size_t i = 0; i < std::min(history.size(), sums.size()); ++i) sums[i] += history[i];
  }
  return sums;
}

Array merge_slow(const std::vector<Set>& sets) {
  struct Row {
    std::pair<bool, std::int64_t> urgency;
    const Set* set;
    const Process* process;
    DocumentView fields;
  };
  std::vector<Row> rows;
  for (const Set& set : sets) {
    for (const Process& process : set.processes) {
      for (const Document& slow : process.report.slow) {
        const bool running = slow.has("opid");
        const std::int64_t rank = Fields(slow, "slow").integer(running ? "millis" : "time");
        rows.push_back({{running, rank}, &set, &process, slow});
      }
    }
  }
  std::ranges::sort(rows, std::greater(), &Row::urgency);
  Builder out;
  for (const Row& row : std::span(rows).first(std::min(rows.size(), kMaxSlowRows))) {
    out.push_document().add("set", row.set->name).add("address", row.process->address);
    out.add("role", kRoleNames[static_cast<std::size_t>(row.set->role)]);
    out.add_all(row.fields).close();
  }
  return out.finish_array();
}

}  // namespace

Document view_cluster(const Sources& sources, std::chrono::seconds window,
                      std::string_view plotted) {
  Document catalog;
  const std::string catalog_failure = failure_of(kAnswerPatience, [&] {
    catalog = ask_primary(sources.config, cluster::SurveyCluster::encode());
  });
  std::vector<Set> sets = list_sets(sources, Fields(catalog, "catalog"));
  const auto named = std::ranges::find_if(
      sets, [&](const Set& set) { return set.role == Role::kShard && set.name == plotted; });
  const Set& shown = named != sets.end() ? *named : sets.front();

  const Bins bins = plot_bins(window, current_slice());
  net::run_concurrently(sets.size(), [&](std::size_t i) {
    ask_set(sources.server, sets[i], {&sets[i] == &shown ? bins : Bins()});
  });

  Builder out;
  out.add("time", Date::now().millis).add("router", sources.server.monitoring().host);
  out.add("version", ostraca_version());
  if (catalog_failure.empty()) {
    out.add("catalog", catalog);
  } else {
    out.add("catalogFailure", catalog_failure);
  }
  out.open_array("sets");
  for (const Set& set : sets) out.push(describe_set(set));
  out.close().add("plots", describe_plots(sum_history(shown, bins), bins));
  return out.add("slow", merge_slow(sets)).finish();
}

}  // namespace ostraca::router
