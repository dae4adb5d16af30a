#include "router/router.h"

#include "router/definitions.h"
#include "router/explain.h"
#include "router/presence.h"
#include "router/reads.h"
#include "router/router_commands.h"
#include "router/statistics.h"
#include "router/writes.h"
#include "server/cluster/sharding_commands.h"

namespace ostraca::router {
namespace {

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
        cache_(config_, shards_) {
    cluster::add_sharding_commands(server.commands(), *this);
    add_router_commands(server.commands(), cache_);
  }

  void start_background_work() {
    tasks_.spawn(server_.background_loop(),
                 [this] { report_presence(config_, server_.options().port); });
  }

 private:
  DataService& data() override { return *this; }
  Description describe(bool /*handshake*/) override {
    return {.writable = true, .fields = Document{{"msg", "isdbgrid"}}};
  }
  // The shards do both.
  void admit(Context& context, Access /*access*/) override {
    if (context.transaction) unsupported("A multi-document transaction through a router");
  }
  void conclude(Context& /*context*/, Access /*access*/) override {}
  ClusterTime operation_time() override { return server_.clock().latest(); }

  void open(Context& context, Query& query) override { open_query(cache_, context, query); }
  Document explain(Context& context, const Arguments& args, Query& query,
                   query::Verbosity verbosity) override {
    return explain_query(cache_, context, args, query, verbosity);
  }
  WriteResult write(Context& context, const Arguments& args, const WriteRequest& request) override {
    return route_write(cache_, context, args, request);
  }

  Document create_collection(Context& context, const Arguments& args) override {
    return router::create_collection(cache_, context, args);
  }
  Document modify_collection(Context& context, const Arguments& args) override {
    return router::modify_collection(cache_, context, args);
  }
  Document drop_collection(Context& context, const Arguments& args) override {
    return router::drop_collection(cache_, context, args);
  }
  Document drop_database(Context& context, const Arguments& args) override {
    return router::drop_database(cache_, context, args);
  }
  Document create_indexes(Context& context, const Arguments& args) override {
    return router::create_indexes(cache_, context, args);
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

  Server& server_;
  cluster::ReplicaSetClient config_;
  cluster::ShardRegistry shards_;
  RoutingCache cache_;
  net::TaskGroup tasks_;
};

Router::Router(const Options& options)
    : server_(options), node_(std::make_unique<RouterNode>(server_)) {
  server_.start(*node_);
  node_->start_background_work();
}

Router::~Router() { server_.stop(); }

}  // namespace ostraca::router
