#include "router/router.h"

#include "router/administration.h"
#include "router/dashboard/dashboard.h"
#include "router/definitions.h"
#include "router/explain.h"
#include "router/presence.h"
#include "router/profiling.h"
#include "router/reads.h"
#include "router/router_commands.h"
#include "router/sessions.h"
#include "router/snapshots.h"
#include "router/staging.h"
#include "router/statistics.h"
#include "router/users.h"
#include "router/writes.h"
#include "server/cluster/sharding_commands.h"
#include "server/commands/analyze_shard_key.h"
#include "server/commands/view_reading.h"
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

class RouterNode final : public Node, DataService, cluster::ShardingService {
 public:
  explicit RouterNode(Server& server)
      : server_(server),
        config_("config", config_seeds(server.options()), server.clock(), server.background_loop()),
        shards_(server.clock(), server.background_loop()),
        cache_(config_, shards_),
        transactions_(server, cache_, shards_) {
    cluster::add_sharding_commands(server.commands(), *this);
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

  DataService& data() override { return *this; }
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

  void open(Context& context, Query& query) override {
    run_statement(context, [&] {
      open_through_view(context, query, [&](Query& read) { open_query(cache_, context, read); });
    });
  }
  Document explain(Context& context, const Arguments& args, Query& query,
                   query::Verbosity verbosity) override {
    return explain_query(cache_, context, args, query, verbosity);
  }
  WriteResult write(Context& context, const Arguments& args, const WriteRequest& request) override {
    WriteResult result;
    run_statement(context,
                  [&] { result = route_write(cache_, transactions_, context, args, request); });
    return result;
  }

  Document create_collection(Context& context, const Arguments& args) override {
    return define(router::create_collection, context, args);
  }
  Document modify_collection(Context& context, const Arguments& args) override {
    return router::modify_collection(cache_, context, args);
  }
  Document drop_collection(Context& context, const Arguments& args) override {
    return router::drop_collection(cache_, context, args);
  }
  Document rename_collection(Context& context, const Arguments& args) override {
    return router::rename_collection(cache_, context, args);
  }
  Document convert_to_capped(Context& context, const Arguments& args) override {
    return router::cap_collection(cache_, context, args);
  }
  Document clone_as_capped(Context& context, const Arguments& args) override {
    return router::cap_collection(cache_, context, args);
  }
  Document compact(Context& context, const Arguments& args) override {
    return router::compact(cache_, context, args);
  }
  Document validate(Context& context, const Arguments& args) override {
    return router::validate(cache_, context, args);
  }
  Document drop_database(Context& context, const Arguments& args) override {
    return router::drop_database(cache_, context, args);
  }
  Document create_indexes(Context& context, const Arguments& args) override {
    return define(router::create_indexes, context, args);
  }
  Document drop_indexes(Context& context, const Arguments& args) override {
    return router::drop_indexes(cache_, context, args);
  }
  Document collection_stats(Context& context, const Arguments& args) override {
    return router::collection_stats(cache_, context, args);
  }
  Document database_stats(Context& context, const Arguments& args) override {
    return router::database_stats(cache_, context, args);
  }
  std::vector<Document> list_databases(Context& context) override {
    return router::list_databases(cache_, context);
  }
  std::vector<Document> list_collections(Context& context, const Arguments& args) override {
    return router::list_collections(cache_, context, args);
  }
  std::vector<Document> list_indexes(Context& context, const Arguments& args) override {
    return router::list_indexes(cache_, context, args);
  }

  Document run(cluster::ShardingCommand command, Context& context, const Arguments& args) override {
    // A second split would cut one of the halves, or fail on the first one's bound.
    const bool repeatable = command != cluster::ShardingCommand::kSplit;
    const Errand errand =
        Errand::write(context, args.all(), repeatable ? Retry::kAlways : Retry::kIfNotRun);
    return relay(context, errand.ask({&config_}));
  }

  // For the definitions that a transaction may make.
  Document define(Document (*command)(RoutingCache&, Context&, const Arguments&), Context& context,
                  const Arguments& args) {
    Document reply;
    run_statement(context, [&] { reply = command(cache_, context, args); });
    return reply;
  }

  Server& server_;
  cluster::ReplicaSetClient config_;
  cluster::ShardRegistry shards_;
  RoutingCache cache_;
  Transactions transactions_;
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
