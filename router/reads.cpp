#include "router/reads.h"

#include <algorithm>

#include "router/change_stream.h"
#include "router/node_sources.h"
#include "server/commands/change_feed.h"
#include "server/query/match/filter.h"
#include "server/server.h"

namespace ostraca::router {
namespace {

using query::Pipeline;
using query::Source;

// Rows in a shard's first reply to a $lookup or $unionWith.
constexpr std::int64_t kInnerBatchRows = 1024;

// A shard whose placement changed after the snapshot's time cannot serve it. If the time was the
// router's own choice, it starts over as it does for a stale table.
void take_lost_snapshot_as_stale(RemoteReply& reply) {
  if (reply.failed_with(ErrorCode::kSnapshotUnavailable)) {
    reply.error = Error(ErrorCode::kStaleConfig, reply.error->what());
  }
}

// Runs the pipelines of one query. It refers to the Query, and never to the request.
class QueryRouter final : public query::Collections {
 public:
  QueryRouter(RoutingCache& cache, const Context& context, const Query& query)
      : cache_(cache),
        query_(query),
        read_preference_(context.read_preference),
        read_at_(context.read_concern.at) {}

  std::unique_ptr<Source> open_outermost(Context& context) {
    return run(*query_.pipeline, query_.command, &context);
  }

  std::unique_ptr<Source> open(const Pipeline& pipeline) override {
    const query::Environment& environment = pipeline.environment();
    const Document command{{"aggregate", environment.ns.collection()},
                           {"pipeline", Value::array(pipeline.stages_as_written())},
                           {"cursor", Document{{"batchSize", kInnerBatchRows}}},
                           {"let", environment.variables_as_let()},
                           {"collation", query_.command["collation"]},
                           {"readConcern", inner_read_concern()},
                           {"$db", environment.ns.database()}};
    return run(pipeline, command, nullptr);
  }

  std::unique_ptr<Source> provide(const query::NodeSourceRequest& request) override {
    return query::make_documents_source(gather_node_source(cache_, request, read_preference_));
  }

 private:
  // What a change stream looks up must not be older than its event, even on a secondary.
  OwnedValue inner_read_concern() const {
    if (query_.feed == nullptr) return OwnedValue(query_.command["readConcern"]);
    return OwnedValue(Document{{"afterClusterTime", query_.feed->position().time()}});
  }

  // `context` is null for an inner pipeline.
  std::unique_ptr<Source> run(const Pipeline& pipeline, DocumentView command, Context* context) {
    const bool needs_time = context != nullptr && !read_at_ &&
                            context->read_concern.level == ReadConcern::Level::kSnapshot;
    if (pipeline.scan() == nullptr) {
      if (needs_time) choose_time(*context, {});
      return pipeline.run(nullptr);
    }
    for (Routing routing(cache_, pipeline.environment().ns, IfNoDatabase::kReturnNull);;
         routing.refresh()) {
      if (routing.table() == nullptr) {
        if (needs_time) choose_time(*context, {});
        return pipeline.run(query::make_documents_source({}));
      }
      const ReadPlan plan(*routing.table(), pipeline);
      if (needs_time) choose_time(*context, plan.targets);
      std::vector<RemoteReply> replies = ask(plan, command);
      for (RemoteReply& reply : replies) {
        if (context != nullptr) take_note(*context, reply);
        if (needs_time) take_lost_snapshot_as_stale(reply);
      }
      std::vector<std::unique_ptr<Source>> cursors = open_cursors(plan.targets, std::move(replies));
      if (cursors.empty()) continue;
      if (!plan.split) return std::move(cursors.front());
      const query::SplitPipeline parts = pipeline.split();
      return parts.merger.run(parts.sorted ? query::merge_sorted(std::move(cursors))
                                           : query::concatenate(std::move(cursors)));
    }
  }

  std::vector<RemoteReply> ask(const ReadPlan& plan, DocumentView command) const {
    Errand errand = Errand::read(command, read_preference_);
    errand.route = {.partial = plan.split, .now = query_.now, .read_at = read_at_};
    return errand.ask_all(plan.targets);
  }

  // A time that covers every write acknowledged so far on the shards that the query can reach.
  void choose_time(Context& context, std::vector<Target> targets) {
    for (const Namespace& other : query_.pipeline->other_namespaces()) {
      const Routing routing(cache_, other, IfNoDatabase::kReturnNull);
      if (routing.table() == nullptr) continue;
      std::ranges::copy(routing.table()->targets(), std::back_inserter(targets));
    }
    ClusterTime time = context.read_concern.after.value_or(ClusterTime());
    if (targets.empty()) time = std::max(time, context.server.clock().latest());
    const Document ping{{"ping", 1}, {"$db", "admin"}};
    for (const RemoteReply& reply : Errand::read(ping, read_preference_).ask_all(targets)) {
      reply.require_ok();
      time = std::max(time, reply.operation_time);
    }
    read_at_ = time;
    context.read_concern.at = time;
  }

  RoutingCache& cache_;
  const Query& query_;
  Document read_preference_;
  std::optional<ClusterTime> read_at_;
};

}  // namespace

ReadPlan::ReadPlan(const RoutingTable& table, const Pipeline& pipeline) {
  const query::Filter everything;
  const query::Filter* filter = pipeline.scan()->filter.get();
  targets =
      table.owners_of(filter == nullptr ? everything : *filter, pipeline.environment().collator);
  split = targets.size() > 1 || !pipeline.other_namespaces().empty();
}

void open_query(RoutingCache& cache, Context& context, Query& query) {
  auto owned = std::make_unique<QueryRouter>(cache, context, query);
  QueryRouter& router = *owned;
  query.collections = std::move(owned);
  if (query.pipeline->change_stream() != nullptr) return open_change_stream(cache, context, query);
  query.source = router.open_outermost(context);
}

}  // namespace ostraca::router
