#include "router/reads.h"

#include <algorithm>

#include "router/change_stream.h"
#include "router/data_service.h"
#include "router/node_sources.h"
#include "router/profiling.h"
#include "router/read_time.h"
#include "router/tailing.h"
#include "router/transactions.h"
#include "server/commands/change_feed.h"
#include "server/commands/view_reading.h"
#include "server/monitoring/profiler.h"
#include "server/query/collation.h"
#include "server/query/match/filter.h"
#include "server/query/match/searches.h"
#include "server/server.h"

namespace ostraca::router {
namespace {

using query::Pipeline;
using query::Source;

// Rows in a shard's first reply to a $lookup or $unionWith.
constexpr std::int64_t kInnerBatchRows = 1024;

using Sources = std::vector<std::unique_ptr<Source>>;

bool lost_snapshot(const RemoteReply& reply) {
  return reply.failed_with(ErrorCode::kSnapshotUnavailable);
}

// Runs the pipelines of one query. It refers to the Query, and never to the request.
class QueryRouter final : public query::Collections {
 public:
  QueryRouter(RoutingCache& cache, const Context& context, Query& query)
      : server_(context.server),
        cache_(cache),
        query_(query),
        read_preference_(context.read_preference),
        transaction_(context),
        read_at_(context.read_concern.at),
        allows_partial_(!transaction_ && query.command["allowPartialResults"].truthy()) {}

  std::unique_ptr<Source> open_outermost(Context& context) {
    if (!transaction_ && !read_at_) {
      std::vector<Namespace> others = query_.pipeline->other_namespaces();
      if (!others.empty() || context.read_concern.level == ReadConcern::Level::kSnapshot) {
        anchors_.emplace(cache_, std::move(others));
      }
    }
    return run(*query_.pipeline, query_.command, &context);
  }

  std::unique_ptr<Source> open(const Pipeline& pipeline) override {
    const query::Environment& environment = pipeline.environment();
    const Document command{{"aggregate", environment.ns.collection()},
                           {"pipeline", Value::array(pipeline.stages_as_written())},
                           {"cursor", Document{{"batchSize", kInnerBatchRows}}},
                           {"let", environment.variables_as_let()},
                           {"collation", query::collation_spec(environment.collator)},
                           {"allowDiskUse", query_.command["allowDiskUse"]},
                           {"readConcern", inner_read_concern()},
                           {"$db", environment.ns.database()}};
    std::unique_ptr<Source> rows;
    const auto view = find_view([&] { rows = run(pipeline, command, nullptr); });
    return view ? open_nested_view(pipeline, *view) : std::move(rows);
  }

  std::unique_ptr<Source> provide(const query::NodeSourceRequest& request) override {
    if (transaction_) {
      fail(ErrorCode::kOperationNotSupportedInTransaction, "{} cannot run in a transaction",
           request.name);
    }
    return query::make_documents_source(
        gather_node_source(server_, cache_, request, read_preference_));
  }

 private:
  // What a change stream looks up must not be older than its event, even on a secondary.
  OwnedValue inner_read_concern() const {
    if (query_.feed == nullptr) return OwnedValue(query_.command["readConcern"]);
    return OwnedValue(Document{{"afterClusterTime", query_.feed->position().time()}});
  }

  // `context` is null for an inner pipeline.
  std::unique_ptr<Source> run(const Pipeline& pipeline, DocumentView command, Context* context) {
    const bool needs_time = context != nullptr && anchors_;
    if (pipeline.scan() == nullptr) {
      if (needs_time) anchor_without_targets(*context);
      return pipeline.run(nullptr);
    }
    const Namespace& ns = pipeline.environment().ns;
    // The time comes first: a database made after the look-up must not show in later statements.
    const std::optional<ClusterTime> time = transaction_ ? transaction_.get()->time() : read_at_;
    for (Routing routing(cache_, ns, IfNoDatabase::kReturnNull);; routing.refresh()) {
      if (time) require_same_database(cache_, routing.table(), ns, *time);
      if (routing.table() == nullptr) {
        if (const auto& filter = pipeline.scan()->filter) query::check_search_of_nothing(*filter);
        if (needs_time) anchor_without_targets(*context);
        return pipeline.run(query::make_documents_source({}));
      }
      if (context != nullptr) query_.inherit_collation(routing.table()->collator());
      ReadPlan plan(*routing.table(), pipeline);
      if (ns.collection() == Profiler::kCollection) plan_profile_read(cache_, ns, plan);
      if (allows_partial_) query_.lacks_shards = false;
      Sources cursors = needs_time ? open_at_new_time(plan, command, *context)
                                   : open_shards(plan, command, context);
      if (cursors.empty()) continue;
      if (!plan.split) return std::move(cursors.front());
      const query::SplitPipeline parts = pipeline.split();
      return parts.merger.run(parts.sorted ? query::merge_sorted(std::move(cursors))
                                           : query::concatenate(std::move(cursors)));
    }
  }

  void note_outermost(Context& context, const ReadPlan& plan, const RemoteReply& reply) {
    take_note(context, reply);
    // Only what the router does with the rows depends on the collation.
    if (!plan.split && query_.pipeline->output() == nullptr) return;
    const Value cursor = reply.body["cursor"];
    const Value collation = cursor.is_document() ? cursor.as_document()["collation"] : Value();
    if (collation.is_document())
      query_.inherit_collation(query::parse_collation(collation.as_document()));
  }

  Errand errand_for(const ReadPlan& plan, DocumentView command) const {
    Errand errand = Errand::read(command, read_preference_);
    errand.route = {.partial = plan.split, .now = query_.now, .read_at = read_at_};
    errand.transaction = transaction_.get();
    errand.dispensable = allows_partial_;
    return errand;
  }

  // Takes the shards that could not be reached out of both lists, if the client allows that.
  void drop_lost(ReadPlan& plan, std::vector<RemoteReply>& replies) {
    if (!allows_partial_) return;
    for (auto i = std::ssize(replies) - 1; i >= 0; --i) {
      if (!replies[i].found_no_member()) continue;
      query_.lacks_shards = true;
      replies.erase(replies.begin() + i);
      plan.targets.erase(plan.targets.begin() + i);
    }
  }

  // Empty if the table is stale.
  Sources take_cursors(ReadPlan& plan, std::vector<RemoteReply> replies) {
    if (!allows_partial_) return open_cursors(plan.targets, std::move(replies));
    drop_lost(plan, replies);
    if (!replies.empty())
      return open_cursors(plan.targets, std::move(replies), &query_.lacks_shards);
    Sources none;
    none.push_back(query::make_documents_source({}));
    return none;
  }

  // Empty if the table is stale. It may widen the plan.
  Sources open_shards(ReadPlan& plan, DocumentView command, Context* context) {
    Errand errand = errand_for(plan, command);
    errand.route.report_time = !transaction_ && !read_at_ && plan.targets.size() > 1;
    std::vector<RemoteReply> replies = errand.ask_all(plan.targets);
    drop_lost(plan, replies);
    if (errand.route.report_time) reconcile(errand, plan.targets, replies);
    for (const RemoteReply& reply : replies) {
      if (context != nullptr) note_outermost(*context, plan, reply);
    }
    if (!read_at_ || transaction_ || std::ranges::none_of(replies, lost_snapshot)) {
      return take_cursors(plan, std::move(replies));
    }
    std::ranges::for_each(replies, take_lost_snapshot_as_stale);
    open_cursors(plan.targets, std::move(replies));
    return open_former_owners(plan, command);
  }

  // Ranges have moved since the time to read at. Each shard knows what it owned then.
  Sources open_former_owners(ReadPlan& plan, DocumentView command) {
    plan.targets = historic_targets(cache_);
    plan.split = plan.split || plan.targets.size() > 1;
    Errand errand = errand_for(plan, command);
    errand.route.historic = true;
    std::vector<RemoteReply> replies = errand.ask_all(plan.targets);
    const std::optional<Error> defect = check_partition(replies);
    Sources cursors = take_cursors(plan, std::move(replies));
    if (defect) throw Error(*defect);
    return cursors;
  }

  // Empty if a table is stale.
  Sources open_at_new_time(ReadPlan& plan, DocumentView command, Context& context) {
    if (allows_partial_) keep_reachable(plan);
    choose_time(context, plan.targets);
    std::vector<RemoteReply> replies = errand_for(plan, command).ask_all(plan.targets);
    for (RemoteReply& reply : replies) {
      note_outermost(context, plan, reply);
      take_lost_snapshot_as_stale(reply);
    }
    const bool held = anchors_->hold();
    Sources cursors = take_cursors(plan, std::move(replies));
    return held ? std::move(cursors) : Sources();
  }

  void keep_reachable(ReadPlan& plan) {
    const Document ping{{"ping", 1}, {"$db", "admin"}};
    std::vector<RemoteReply> replies = errand_for(plan, ping).ask_all(plan.targets);
    drop_lost(plan, replies);
  }

  void anchor_without_targets(Context& context) {
    do {
      choose_time(context, {});
    } while (!anchors_->hold());
  }

  // A time that covers every write acknowledged so far on the shards that the query can reach.
  void choose_time(Context& context, std::vector<Target> targets) {
    anchors_->add_shards_to(targets);
    const ClusterTime time = targets.empty() ? context.server.clock().latest()
                                             : time_covering(targets, read_preference_);
    read_at_ = std::max(time, context.read_concern.after.value_or(ClusterTime()));
    if (context.read_concern.level == ReadConcern::Level::kSnapshot) {
      context.read_concern.at = read_at_;
    }
    anchors_->cast(*read_at_, read_preference_);
  }

  Server& server_;
  RoutingCache& cache_;
  Query& query_;
  Document read_preference_;
  TransactionLink transaction_;
  std::optional<ClusterTime> read_at_;
  bool allows_partial_;
  std::optional<Anchors> anchors_;  // Set if the time is the router's choice.
};

void open_query(RoutingCache& cache, Context& context, Query& query) {
  auto owned = std::make_unique<QueryRouter>(cache, context, query);
  QueryRouter& router = *owned;
  query.collections = std::move(owned);
  if (query.pipeline->change_stream() != nullptr) return open_change_stream(cache, context, query);
  if (query.tailable) return open_tailable(cache, context, query);
  query.source = router.open_outermost(context);
}

}  // namespace

ReadPlan::ReadPlan(const RoutingTable& table, const Pipeline& pipeline) {
  const query::Filter everything;
  const query::Filter* filter = pipeline.scan()->filter.get();
  targets =
      table.owners_of(filter == nullptr ? everything : *filter, pipeline.environment().collator);
  split = targets.size() > 1 || !pipeline.other_namespaces().empty();
}

void RouterData::open(Context& context, Query& query) {
  run_statement(context, [&] {
    open_through_view(context, query, [&](Query& read) { open_query(cache_, context, read); });
  });
}

}  // namespace ostraca::router
