#include "deploy/up.h"

#include <algorithm>
#include <iterator>
#include <utility>

#include "deploy/access.h"
#include "deploy/assembly.h"
#include "deploy/processes.h"
#include "deploy/subcommands.h"
#include "deploy/talk.h"
#include "deploy/tls.h"
#include "proto/error.h"
#include "server/process/resources.h"

namespace ostraca::deploy {
namespace {

constexpr int kHttpPortOffset = 1000;
constexpr int kHttpPortAttempts = 100;
constexpr double kMinNodeGigabytes = 0.25;

// A flag sets its number in a new cluster, and must agree with it in an existing one.
void take_flag(std::string_view flag, std::optional<int> given, bool exists, int& number) {
  if (exists && given && *given != number) {
    fail(ErrorCode::kInvalidOptions,
         "this folder's cluster was created with {0} {1}, not {2}; leave {0} out, or choose "
         "another --dir",
         flag, number, *given);
  }
  number = given.value_or(number);
}

bool is_free(const Layout& layout, int port) {
  try {
    const net::Listener probe(
        net::Address{layout.router().address.host, static_cast<std::uint16_t>(port)});
    return true;
  } catch (const Error&) {
    return false;
  }
}

// Well above the nodes' ports, which grow with --shards. 0 if there is none to be had.
int default_http_port(const Layout& layout) {
  const int first = layout.port + kHttpPortOffset;
  for (int port = first; port < first + kHttpPortAttempts && port <= UINT16_MAX; ++port) {
    if (is_free(layout, port)) return port;
  }
  return 0;
}

void choose_http_port(std::optional<int> given, bool exists, Layout& layout) {
  if (given && *given != layout.http_port && exists && running_pid(layout.router())) {
    fail(ErrorCode::kInvalidOptions, "--httpPort can change only after `ostraca down`");
  }
  if (given || !exists) layout.http_port = given ? *given : default_http_port(layout);
  layout.validate();
  if (layout.http_port == 0 || running_pid(layout.router()) || is_free(layout, layout.http_port)) {
    return;
  }
  fail(ErrorCode::kSocketException,
       "the dashboard needs port {}; free it, or give another --httpPort", layout.http_port);
}

Layout choose_layout(const Arguments& arguments) {
  const std::optional<Layout> recorded = Layout::load(arguments.folder());
  Layout layout = recorded.value_or(Layout{.folder = arguments.folder()});
  take_flag("--port", arguments.number("port"), recorded.has_value(), layout.port);
  if (path_exists(layout.restore_mark())) {
    fail(ErrorCode::kIllegalOperation,
         "the restore into {} has not finished. If it has failed, run `ostraca down`, remove the "
         "folder and restore again",
         layout.folder);
  }
  layout.shards = arguments.number("shards").value_or(layout.shards);
  take_flag("--members", arguments.number("members"), recorded.has_value(), layout.members);
  layout.validate();
  choose_http_port(arguments.number("httpPort"), recorded.has_value(), layout);
  return layout;
}

void require_free_port(const Layout& layout, const Node& node) {
  try {
    const net::Listener probe(node.address);
  } catch (const Error& error) {
    fail(error.code(),
         "{} needs port {}: {}. The cluster takes ports {} to {}; free them, or create one with "
         "another --port",
         node.name, node.address.port, error.what(), layout.port,
         layout.nodes().back().address.port);
  }
}

// The nodes share half of the memory; the rest is for the page cache and the clients.
double gigabytes_per_node(const Layout& layout) {
  const double machine = static_cast<double>(usable_memory_bytes()) / kBytesPerGigabyte;
  const auto data_nodes = static_cast<double>(layout.nodes().size() - 1);
  return std::max(kMinNodeGigabytes, machine / 2 / data_nodes);
}

std::vector<std::string> flags_of(const Layout& layout, const Node& node) {
  std::vector<std::string> flags{"--port", std::to_string(node.address.port), "--logpath",
                                 node.log_path(), "--logappend"};
  std::ranges::move(server_tls_flags(layout), std::back_inserter(flags));
  std::ranges::move(access_flags(layout), std::back_inserter(flags));
  if (node.program == Program::kRouter) {
    flags.insert(flags.end(), {"--configdb", layout.config_set().connection_string()});
    if (layout.http_port != 0)
      flags.insert(flags.end(), {"--httpPort", std::to_string(layout.http_port)});
    return flags;
  }
  flags.insert(flags.end(),
               {node.program == Program::kShard ? "--shardsvr" : "--configsvr", "--replSet",
                node.set, "--dbpath", node.folder, "--wiredTigerCacheSizeGB",
                fmt::format("{:.2f}", gigabytes_per_node(layout))});
  return flags;
}

void require_running(const Layout& layout) {
  for (const Node& node : layout.nodes()) {
    if (running_pid(node)) continue;
    fail(ErrorCode::kOperationFailed, "{} has exited. {} ends with:\n  {}", node.name,
         node.log_path(), last_words(node));
  }
}

void start(Layout& layout, const std::vector<Node>& stopped) {
  const Assembly assembly({.router = layout.router(),
                           .sets = layout.sets(),
                           .added = static_cast<std::size_t>(layout.assembled),
                           .logs = "the logs are in " + layout.folder,
                           .check_processes = [&layout] { require_running(layout); }});
  for (const Node& node : stopped) launch(node, flags_of(layout, node));
  assembly.report(fmt::format("started {} of {} processes", stopped.size(), layout.nodes().size()));
  run_in_fiber([&] { assembly.run(); });
  if (layout.assembled == layout.shards) return;
  layout.assembled = layout.shards;
  layout.save();
}

}  // namespace

Layout start_cluster(const Arguments& arguments) {
  choose_layout(arguments);  // Bad flags should leave no folder behind.
  create_folder(arguments.folder());
  const Descriptor lock = lock_cluster(arguments.folder());
  Layout layout = choose_layout(arguments);
  choose_cluster_tls(layout, arguments);

  std::vector<Node> stopped = layout.nodes();
  std::erase_if(stopped, [](const Node& node) { return running_pid(node).has_value(); });
  for (const Node& node : stopped) require_free_port(layout, node);
  prepare_key(layout, arguments);
  // Only now, so that after a busy port the folder is still free to take another --port.
  if (layout.assembled < layout.shards || arguments.has("httpPort")) layout.save();

  fmt::print("{} the cluster in {} (shards: {}, members of each: {}, ports {} to {})\n",
             layout.assembled > 0 ? "Opening" : "Creating", layout.folder, layout.shards,
             layout.members, layout.port, layout.nodes().back().address.port);
  try {
    start(layout, stopped);
  } catch (const std::exception&) {
    stop(stopped);
    throw;
  }
  return layout;
}

void announce(const Layout& layout, std::string_view user) {
  const std::string login = is_secured(layout) ? fmt::format(" --username {}", user) : "";
  fmt::print("\nOstraca is ready at {0}\n\n  mongosh {0}{1}{2}\n\n", layout.uri(), login,
             shell_tls_flags());
  if (layout.http_port != 0) fmt::print("The dashboard is at {}\n\n", layout.dashboard_url());
}

int run_up(const Arguments& arguments) {
  if (!arguments.has("auth") && !is_secured({.folder = arguments.folder()})) {
    refuse_first_user_flags(arguments, "--auth");
  }
  FirstUser first_user(arguments);
  if (arguments.has("auth") && !Layout::load(arguments.folder())) first_user.ask_for_password();
  const Layout layout = start_cluster(arguments);
  announce(layout, first_user.ensure(layout));
  return 0;
}

}  // namespace ostraca::deploy
