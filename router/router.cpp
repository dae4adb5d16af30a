#include "router/router.h"

#include "router/administration.h"
#include "router/dashboard/dashboard.h"
#include "router/data_service.h"
#include "router/presence.h"
#include "router/profiling.h"
#include "router/router_commands.h"
#include "router/sessions.h"
#include "router/snapshots.h"
#include "router/staging.h"
#include "router/transactions.h"
#include "router/users.h"
#include "server/cluster/sharding_commands.h"
#include "server/commands/analyze_shard_key.h"
#include "server/monitoring/monitoring.h"

namespace ostraca::router {
namespace {

constexpr std::chrono::minutes kSessionSweepInterval{1};

cluster::ConnectionString config_seeds(const Options& options) {
  cluster::ConnectionString seeds{.set_name = options.config_set};
  for (const std::string& host : options.config_hosts) {
    seeds.hosts.push_back(net::Address::parse(host));
  }
  return seeds;
}

}  // namespace

class RouterNode final : public Node {
 public:
  explicit RouterNode(Server& server)
      : server_(server),
        config_("config", config_seeds(server.options()), server.clock(), server.background_loop()),
        shards_(server.clock(), server.background_loop()),
        cache_(config_, shards_),
        transactions_(server, cache_, shards_) {
    cluster::add_sharding_commands(server.commands(), [this](const cluster::ShardingCommand& row) {
      return [this, retry = row.retry](Context& context, const Arguments& args) {
        return relay_to_config(config_, context, args.all(), retry);
      };
    });
    add_router_commands(server.commands(), cache_);
    add_staging_command(server.commands(), cache_);
    add_transaction_commands(server.commands(), transactions_);
    add_administration_commands(server.commands(), administration_);
    add_analyze_shard_key(server, &cache_);
    server.monitoring().profiler.configure_cluster = [this](Context& context,
                                                            const Arguments& args) {
      return configure_profilers(cache_, context, args);
    };
    add_dashboard({server, config_, shards_});
    add_snapshot_commands(server.commands(), snapshots_);
    add_user_commands(server, config_);
    connect_sessions(server, cache_, transactions_);
    server.monitoring().sections.push_back({"sharding", [this] { return describe_sharding(); }});
  }

  void start_background_work() {
    tasks_.spawn(server_.background_loop(),
                 [this] { report_presence(config_, server_.options()); });
    tasks_.spawn(server_.background_loop(), [this] { follow_shards(cache_); });
    if (server_.options().access_control) {
      tasks_.spawn(server_.background_loop(), [this] { follow_users(server_, config_); });
    }
    tasks_.spawn(server_.background_loop(), [this] {
      for (;; transactions_.forget_idle_sessions()) net::sleep_for(kSessionSweepInterval);
    });
  }

 private:
  Document describe_sharding() const {
    return {{"configsvrConnectionString", config_.connection_string().to_string()}};
  }

  DataService& data() override { return data_; }
  Description describe(bool /*handshake*/) override {
    return {.writable = true, .fields = Document{{"msg", "isdbgrid"}}};
  }
  // The shards do the rest of both.
  void admit(Context& context, Access /*access*/) override {
    if (context.transaction) transactions_.admit(context);
    if (context.txn_number) transactions_.admit_retryable_write(context);
  }
  void conclude(Context& context, Access /*access*/) override { transactions_.conclude(context); }
  ClusterTime operation_time() override { return server_.clock().latest(); }

  Server& server_;
  cluster::ReplicaSetClient config_;
  cluster::ShardRegistry shards_;
  RoutingCache cache_;
  Transactions transactions_;
  RouterData data_{cache_, transactions_};
  RouterAdministration administration_{cache_};
  RouterSnapshots snapshots_{cache_};
  net::TaskGroup tasks_;
};

Router::Router(const Options& options)
    : server_(options), node_(std::make_unique<RouterNode>(server_)) {
  server_.start(*node_);
  node_->start_background_work();
}

Router::~Router() { server_.stop(); }

}  // namespace ostraca::router
