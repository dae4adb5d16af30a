#include "shard/commands/reads.h"

#include "server/cluster/transaction_messages.h"
#include "server/monitoring/activity.h"
#include "server/query/pipeline/catalog_stage.h"
#include "server/server.h"
#include "shard/catalog/listing.h"
#include "shard/changes/feed.h"
#include "shard/commands/explanation.h"
#include "shard/commands/index_stats.h"
#include "shard/commands/routing.h"
#include "shard/commands/statistics.h"
#include "shard/commands/tailing.h"
#include "shard/migration/load.h"
#include "shard/planner/sample_source.h"
#include "shard/planner/scan_source.h"
#include "shard/transaction/transaction_table.h"
#include "shard/view/rollup_source.h"
#include "shard/view/views.h"

namespace ostraca::shard {
namespace {

using query::Pipeline;
using query::Source;
using query::Verbosity;
using Sources = std::vector<std::unique_ptr<Source>>;

// `part` is what this node runs of `whole`.
std::optional<Shortcut> find_shortcut(const Engine& engine, const ReadScope& scope,
                                      const Pipeline& whole, const Pipeline& part) {
  std::optional<Shortcut> kept = open_kept_groups(engine, scope, whole, part);
  return kept ? std::move(kept) : open_sample(scope, part);
}

// Other collections, at the time of the query that asks. A router runs the stages that read them
// itself, so only a direct connection gets here, and sees every document.
class LocalCollections final : public query::Collections {
 public:
  LocalCollections(Engine& engine, Server& server, QueryState state, query::Pausables& pausables)
      : engine_(engine), server_(server), state_(std::move(state)), pausables_(pausables) {}

  std::unique_ptr<Source> open(const Pipeline& pipeline) override {
    if (pipeline.scan() == nullptr) return pipeline.run(nullptr);
    const query::Environment& environment = pipeline.environment();
    ReadView view = read(environment.ns);
    if (view.entry.view) return open_nested_view(pipeline, resolve_view(engine_, view));
    const ReadScope scope{.view = std::move(view), .pausables = &pausables_};
    if (auto shortcut = find_shortcut(engine_, scope, pipeline, pipeline)) {
      return shortcut->rest.run(std::move(shortcut->rows));
    }
    return pipeline.run(open_scan(scope, *pipeline.scan(), environment));
  }

  std::unique_ptr<Source> provide(const query::NodeSourceRequest& request) override {
    if (state_.in_transaction) {
      fail(ErrorCode::kOperationNotSupportedInTransaction,
           "Stage not supported inside of a multi-document transaction: {}", request.name);
    }
    if (request.name == query::kCatalogStage) {
      return query::make_documents_source(
          list_catalog(engine_.catalog(), request.ns.database(), request.spec));
    }
    if (auto rows = list_activity(server_, request)) {
      return query::make_documents_source(std::move(*rows));
    }
    if (request.name == "$indexStats") {
      ReadView view = read(request.ns);
      if (view.entry.view) view = read(resolve_view(engine_, view).collection);
      return query::make_documents_source(index_stats(server_.options(), view.entry));
    }
    if (request.name != "$collStats") unsupported(fmt::format("{} on a shard", request.name));
    std::vector<Document> rows;
    rows.push_back(
        run_coll_stats_stage(engine_, server_, request.ns, read(request.ns), request.spec));
    return query::make_documents_source(std::move(rows));
  }

 private:
  ReadView read(const Namespace& name) const { return state_.view(engine_, name); }

  Engine& engine_;
  Server& server_;
  QueryState state_;
  query::Pausables& pausables_;
};

bool reports_time(const Context& context) { return context.route && context.route->report_time; }

bool may_wait(const ReadView& view) {
  return view.entry.collection && view.snapshot.has_undecided(view.entry.collection->table);
}

// An idle shard's last write may be old. Reading at the highest time with the same state keeps the
// router from repeating a read for that alone.
ReadView read_latest(Engine& engine, const Context& context, const Namespace& name) {
  if (!reports_time(context)) return read_routed(engine, context, name);
  const ClusterTime final_time = engine.final_time();
  ReadView view = read_routed(engine, context, name);
  if (final_time > view.snapshot.time()) view.snapshot = engine.snapshot_at(final_time);
  return view;
}

// After the scan is open, since that may have counted from totals that are newer than the snapshot.
void report_time(const Engine& engine, Context& context, const ReadView& view) {
  const ClusterTime time = view.snapshot.time();
  const ClusterTime applied = engine.newest_shared_commit();
  const cluster::ReadState state{time, may_wait(view) ? std::max(time, applied) : applied};
  context.reply_fields = Document{{cluster::ReadState::kField, state.encode()}};
}

void report_ownership(Context& context, const CatalogEntry& entry) {
  cluster::OwnedRanges owned;
  if (entry.tracked()) {
    owned.ranges = entry.placement->owned;
  } else if (entry.collection) {
    owned.ranges = cluster::KeyRanges::all();
  }
  context.reply_fields = owned.as_reply_field();
}

ReadScope choose_scope(Engine& engine, Context& context, const Namespace& name) {
  if (const Transaction* transaction = transaction_of(context)) {
    ReadScope scope{transaction->query_state().view(engine, name)};
    check_past_route(engine, context, name, scope.view.entry);
    scope.ownership = ownership_for(context, scope.view.entry);
    return scope;
  }
  ReadConcern& concern = context.read_concern;
  std::optional<ClusterTime> time = concern.at;
  if (!time && context.route) time = context.route->read_at;
  ReadScope scope{time ? read_routed_at(engine, context, name, *time)
                       : read_latest(engine, context, name)};
  scope.ownership = ownership_for(context, scope.view.entry);
  context.operation_time = scope.view.snapshot.time();
  if (concern.level == ReadConcern::Level::kSnapshot) concern.at = context.operation_time;
  scope.latest = !time && !concern.at && !may_wait(scope.view);
  if (time || concern.at || reports_time(context)) return scope;
  scope.view.snapshot.include_late_commits();
  if (may_wait(scope.view)) context.operation_time.reset();
  return scope;
}

// It may replace the query's pipeline.
ReadScope enter_scope(Engine& engine, Context& context, Query& query) {
  ReadScope scope = choose_scope(engine, context, query.collection());
  scope.pausables = &query.pausables;
  const Collection* collection = scope.view.entry.collection.get();
  if (collection != nullptr && query.pipeline->change_stream() == nullptr) {
    query.inherit_collation(collection->id_index().collator);
  }
  return scope;
}

// The part of the query that this node runs. `part` holds it if that is not the whole.
const Pipeline& local_part(const Context& context, const Query& query,
                           std::optional<Pipeline>& part) {
  if (!context.route || !context.route->partial) return *query.pipeline;
  if (!query.pipeline->starts_on_shards()) {
    fail(ErrorCode::kBadValue, "no part of this pipeline runs on a shard");
  }
  return part.emplace(query.pipeline->split().shard);
}

// Null if there is none. Otherwise `part` becomes what follows its rows.
std::unique_ptr<Source> take_shortcut(const Engine& engine, const ReadScope& scope,
                                      const Query& query, std::optional<Pipeline>& part) {
  auto shortcut = find_shortcut(engine, scope, *query.pipeline, part ? *part : *query.pipeline);
  if (!shortcut) return nullptr;
  part.emplace(std::move(shortcut->rest));
  return std::move(shortcut->rows);
}

// Sets query.source, and returns the source of its scan, if it has one.
const Source* start(Engine& engine, Context& context, Query& query, const ReadScope& scope,
                    std::optional<Pipeline>& part, Sources* rejected) {
  local_part(context, query, part);
  std::unique_ptr<Source> scan = take_shortcut(engine, scope, query, part);
  const Pipeline& pipeline = part ? *part : *query.pipeline;
  if (scope.view.entry.view && pipeline.scan() != nullptr) resolve_view(engine, scope.view).raise();
  if (pipeline.has_stages()) {
    const Transaction* transaction = transaction_of(context);
    query.collections = std::make_unique<LocalCollections>(
        engine, context.server,
        transaction != nullptr ? transaction->query_state() : QueryState{scope.view.snapshot},
        query.pausables);
  }
  if (query.tailable) {
    if (context.transaction || context.read_concern.at) {
      fail(ErrorCode::kInvalidOptions, "A tailable cursor cannot keep to a snapshot");
    }
    std::unique_ptr<Feed> feed = tail_collection(engine, scope.view, *pipeline.scan());
    query.tailed = feed.get();
    scan = std::move(feed);
  }
  if (pipeline.scan() != nullptr && !scan) {
    if (const auto& filter = pipeline.scan()->filter) note_touch(scope.view.entry, *filter);
    scan = open_scan(scope, *pipeline.scan(), query.environment, rejected);
  }
  if (reports_time(context)) report_time(engine, context, scope.view);
  if (context.route && context.route->historic) report_ownership(context, scope.view.entry);
  const Source* scan_source = scan.get();
  query.source = pipeline.run(std::move(scan));
  return scan_source;
}

}  // namespace

void open(Engine& engine, Context& context, Query& query) {
  std::optional<Pipeline> part;
  if (query.pipeline->change_stream() != nullptr) {
    return open_change_stream(engine, context, query, local_part(context, query, part));
  }
  const ReadScope scope = enter_scope(engine, context, query);
  start(engine, context, query, scope, part, nullptr);
}

Document explain(Engine& engine, Context& context, const Arguments& args, Query& query,
                 Verbosity verbosity) {
  std::optional<Pipeline> part;
  const ReadScope scope = enter_scope(engine, context, query);
  const net::Deadline started = net::Clock::now();
  Sources rejected;
  const Source* scan = start(engine, context, query, scope, part, &rejected);
  const PlannedQuery planned{part ? *part : *query.pipeline, scan, std::move(rejected), started};
  return describe_query(context, Arguments(query.command, args.database()), query, planned,
                        verbosity);
}

}  // namespace ostraca::shard
