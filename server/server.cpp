#include "server/server.h"

#include <deque>
#include <optional>

#include "server/auth/access_control.h"
#include "server/auth/login_commands.h"
#include "server/commands/dispatcher.h"
#include "server/commands/families.h"
#include "server/conversation.h"
#include "server/cursors.h"
#include "server/http/service.h"
#include "server/log.h"
#include "server/machine.h"
#include "server/monitoring/monitoring.h"
#include "server/monitoring/pages.h"
#include "server/net/peer.h"
#include "server/net/sync.h"
#include "server/node_memory.h"
#include "server/parameters.h"
#include "server/process/resources.h"
#include "server/sessions.h"
#include "server/topology.h"

namespace ostraca {
namespace {

constexpr std::chrono::seconds kCursorSweepInterval{4};
constexpr std::chrono::minutes kCrowdWarningInterval{1};

// Counts as open even if its fiber never runs.
struct Accepted {
  Accepted(net::Socket socket, Counters& counters) : socket(std::move(socket)), counters(counters) {
    ++counters.open_connections;
  }
  Accepted(const Accepted&) = delete;
  Accepted& operator=(const Accepted&) = delete;
  ~Accepted() { --counters.open_connections; }

  net::Socket socket;
  Counters& counters;
};

}  // namespace

struct Server::Impl {
  Impl(Server& server, const Options& options) : options(options), access_control(server, options) {
    for (int core = 0; core < usable_cores(); ++core) {
      loops.emplace_back(fmt::format("requests-{}", core));
    }
  }

  void listen(Server& server, net::Listener& listener, std::string_view place) {
    tasks.spawn(loops.front(), [this, &server, &listener] { accept_from(server, listener); });
    log::info("Waiting for connections on {}", place);
  }

  void accept_from(Server& server, net::Listener& listener) {
    while (true) {
      // A std::function must be copyable, and a socket is not.
      auto accepted = std::make_shared<Accepted>(listener.accept(), counters);
      const auto open = static_cast<std::size_t>(counters.open_connections);
      const Welcome welcome = open <= options.max_connections ? Welcome::kAnyone : Welcome::kNodes;
      if (welcome == Welcome::kNodes) warn_of_crowd();
      if (open > options.max_connections + kConnectionsKeptForNodes) {
        ++counters.rejected_connections;
        continue;
      }
      const std::int64_t id = ++counters.accepted_connections;
      tasks.spawn(loops[static_cast<std::size_t>(id) % loops.size()],
                  [&server, accepted = std::move(accepted), id, welcome] {
                    converse(server, std::move(accepted->socket), id, welcome);
                  });
    }
  }

  // Only from the listeners' loop.
  void warn_of_crowd() {
    if (net::Clock::now() < next_crowd_warning) return;
    next_crowd_warning = net::Clock::now() + kCrowdWarningInterval;
    log::warning("Turning clients away: {} connections are open (--maxConns)",
                 options.max_connections);
  }

  void sweep_cursors() {
    while (true) {
      net::sleep_for(kCursorSweepInterval);
      cursors.close_idle();
      sessions.expire_idle();
      // The allocator does this only while it is in use, so not after a burst has ended.
      net::run_blocking([] { return_freed_memory(); });
    }
  }

  const Options& options;
  auth::AccessControl access_control;
  std::deque<net::Loop> loops;
  ClusterClock clock;
  CommandTable commands;
  Parameters parameters;
  std::unique_ptr<query::Machine> machine = make_machine(options, parameters);
  NodeMemory memory{options.memory_bytes, parameters};
  CursorTable cursors{parameters};
  SessionTable sessions{cursors, parameters};
  Monitoring monitoring{options, parameters};
  Counters& counters = monitoring.counters;
  Topology topology;
  Node* node = nullptr;
  std::optional<http::Service> http;
  std::deque<net::Listener> listeners;
  net::Deadline next_crowd_warning;
  net::TaskGroup tasks;
};

Server::Server(const Options& options) : impl_(std::make_unique<Impl>(*this, options)) {
  for (const ParameterSetting& setting : options.parameters) {
    impl_->parameters.set(setting.name, setting.value);
  }
  impl_->parameters.finish_start_up();
  if (impl_->parameters.enable_test_commands != 0) add_test_commands(*this);
  add_connection_commands(*this);
  auth::add_login_commands(*this);
  add_session_commands(*this);
  add_process_commands(*this);
  add_parameter_commands(*this);
  add_monitoring_commands(*this);
  add_read_commands(*this);
  add_write_commands(*this);
  add_catalog_commands(*this);
  impl_->http.emplace(*this);
  add_monitoring_pages(*this);
}

Server::~Server() {
  stop();
  net::close_peer_connections();
}

void Server::start(Node& node) {
  impl_->node = &node;
  for (const std::string& host : impl_->options.bind_hosts) {
    const net::Address address{host, impl_->options.port};
    impl_->listen(*this, impl_->listeners.emplace_back(address), address.to_string());
  }
  for (const std::string& path : impl_->options.unix_sockets) {
    impl_->listen(
        *this, impl_->listeners.emplace_back(path, impl_->options.unix_socket_permissions), path);
  }
  http().start();
  impl_->tasks.spawn(background_loop(), [this] { impl_->sweep_cursors(); });
}

void Server::stop() {
  http().stop();
  impl_->tasks.stop();
  impl_->listeners.clear();
  net::Event closed;
  net::TaskGroup closing;
  closing.spawn(background_loop(), [&] {
    impl_->cursors.kill_if([](const OpenCursor&) { return true; });
    closed.set();
  });
  closed.wait();
}

Document Server::run(DocumentView command) {
  Connection connection{.peer = "this process", .multiplexed = true};
  Context context(*this, connection);
  return dispatch(context, wire::Message{.body = command}).joined();
}

const Options& Server::options() const { return impl_->options; }
Node& Server::node() { return *impl_->node; }
ClusterClock& Server::clock() { return impl_->clock; }
CommandTable& Server::commands() { return impl_->commands; }
auth::AccessControl& Server::access_control() { return impl_->access_control; }
CursorTable& Server::cursors() { return impl_->cursors; }
SessionTable& Server::sessions() { return impl_->sessions; }
Parameters& Server::parameters() { return impl_->parameters; }
const query::Machine& Server::machine() const { return *impl_->machine; }
NodeMemory& Server::memory() { return impl_->memory; }
Counters& Server::counters() { return impl_->counters; }
Monitoring& Server::monitoring() { return impl_->monitoring; }
http::Service& Server::http() { return *impl_->http; }
Topology& Server::topology() { return impl_->topology; }
net::Loop& Server::background_loop() { return impl_->loops.front(); }

}  // namespace ostraca
