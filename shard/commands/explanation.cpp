#include "shard/commands/explanation.h"

#include <algorithm>

#include "server/commands/explain_reply.h"
#include "server/commands/write_request.h"
#include "server/query/collation.h"
#include "server/query/shape.h"
#include "server/query/update/update.h"

namespace ostraca::shard {
namespace {

using query::Pipeline;
using query::Source;
using query::Verbosity;

// How far a rejected plan is run, to show how it would have begun.
constexpr std::size_t kSampleRows = 101;

query::Filter filter_of(const Pipeline& pipeline) {
  const query::ScanRequest* scan = pipeline.scan();
  return scan != nullptr && scan->filter ? *scan->filter : query::Filter();
}

// Stands over the search of a write, and counts what the write would do.
class DryWrite final : public Source {
 public:
  DryWrite(Query& query, const WriteRequest& request, query::Filter filter)
      : Source(request.kind == WriteKind::kDelete ? "DELETE" : "UPDATE", std::move(query.source)),
        filter_(std::move(filter)),
        time_(query.now) {
    if (request.kind == WriteKind::kDelete) return;
    const WriteStatement& statement = request.statements.at(0);
    query::UpdateOptions options{.array_filters = statement.array_filters};
    options.constants = statement.constants;
    update_.emplace(statement.update, options, query.environment);
    upsert_ = statement.upsert;
  }

 private:
  bool fill(query::Batch& /*batch*/) override {
    Builder updated;
    query::for_each_row(input(), [&](const query::Row& row) {
      if (!update_) return;
      query::UpdateContext context{.time = time_};
      if (update_->needs_position()) filter_.matches(row.document, context.matched_position);
      if (update_->apply(row.document, context, updated).changed) ++modified_;
    });
    return false;
  }

  void describe(Builder& out, Verbosity verbosity) const override {
    if (verbosity == Verbosity::kQueryPlanner) return;
    const std::int64_t matched = input().returned();
    out.add(update_ ? "nMatched" : "nWouldDelete", Value::narrowest(matched));
    if (!update_) return;
    out.add("nWouldModify", Value::narrowest(modified_));
    out.add("nWouldUpsert", upsert_ && matched == 0 ? 1 : 0);
  }

  query::Filter filter_;
  ClusterTime time_;
  std::optional<query::Update> update_;
  bool upsert_ = false;
  std::int64_t modified_ = 0;
};

bool is_write(std::string_view command) {
  return command == "update" || command == "delete" || command == "findAndModify" ||
         command == "findandmodify";
}

// Stands over a count, whose own stages are the engine's business.
class Count final : public Source {
 public:
  Count(std::unique_ptr<Source> counting, const Source& scan)
      : Source("COUNT", std::move(counting)), scan_(scan) {}

  void explain(Builder& out, Verbosity verbosity) const override {
    out.add("stage", "COUNT");
    if (verbosity != Verbosity::kQueryPlanner) {
      out.add("nReturned", 0).add("nCounted", Value::narrowest(counted_));
      out.add("nSkipped", Value::narrowest(scan_.returned() - counted_));
    }
    scan_.explain(out.open_document("inputStage"), verbosity);
    out.close();
  }

 private:
  bool fill(query::Batch& /*batch*/) override {
    query::for_each_row(input(),
                        [this](const query::Row& row) { counted_ = row.document["n"].to_long(); });
    return false;
  }

  const Source& scan_;
  std::int64_t counted_ = 0;
};

std::int64_t millis_since(net::Deadline start) {
  return (net::Clock::now() - start) / std::chrono::milliseconds(1);
}

void add_totals(Builder& out, const Source& root, std::string_view time_field,
                std::int64_t millis) {
  const query::Examined examined = root.examined();
  out.add("nReturned", Value::narrowest(root.returned())).add(time_field, Value::narrowest(millis));
  out.add("totalKeysExamined", Value::narrowest(examined.keys));
  out.add("totalDocsExamined", Value::narrowest(examined.documents));
  root.explain(out.open_document("executionStages"), Verbosity::kExecutionStats);
  out.close();
}

struct Explanation {
  const PlannedQuery& planned;
  const Arguments& command;
  Verbosity verbosity;
  std::int64_t planning_millis = millis_since(planned.started);
  std::int64_t millis = 0;

  void add_plan(Builder& out, const Source& root) const {
    const query::Environment& environment = planned.pipeline.environment();
    out.open_document("queryPlanner").add("namespace", environment.ns.full());
    out.add("parsedQuery", filter_of(planned.pipeline).to_document()).add("indexFilterSet", false);
    if (environment.collator != nullptr) {
      out.add("collation", query::collation_spec(environment.collator));
    }
    if (const query::ScanRequest* scan = planned.pipeline.scan()) {
      const std::string hash = query::plan_shape_hash(
          *scan, command.document_or_empty("projection"), environment.collator);
      out.add("queryHash", hash).add("planCacheShapeHash", hash);
    }
    out.add("optimizationTimeMillis", Value::narrowest(planning_millis));
    root.explain(out.open_document("winningPlan"), Verbosity::kQueryPlanner);
    out.close().open_array("rejectedPlans");
    for (const auto& plan : planned.rejected) {
      plan->explain(out.push_document(), Verbosity::kQueryPlanner);
      out.close();
    }
    out.close().close();
    if (verbosity == Verbosity::kQueryPlanner) return;
    out.open_document("executionStats").add("executionSuccess", true);
    add_totals(out, root, "executionTimeMillis", millis);
    if (verbosity == Verbosity::kAllPlansExecution) add_all_plans(out);
    out.close();
  }

  void add_all_plans(Builder& out) const {
    out.open_array("allPlansExecution");
    if (!planned.rejected.empty()) {
      add_totals(out.push_document(), *planned.scan, "executionTimeMillisEstimate", millis);
      out.close();
    }
    for (const auto& plan : planned.rejected) {
      const net::Deadline started = net::Clock::now();
      query::Batch batch{.wanted = kSampleRows};
      plan->next(batch);
      add_totals(out.push_document(), *plan, "executionTimeMillisEstimate", millis_since(started));
      out.close();
    }
    out.close();
  }

  void add_stages(Builder& out) const {
    out.open_array("stages");
    if (planned.scan != nullptr) {
      add_plan(out.push_document().open_document("$cursor"), *planned.scan);
      out.close().close();
    }
    planned.pipeline.explain_stages(out);
    out.close();
  }
};

// MongoDB shows a pipeline that could have been a find as it shows a find.
bool is_like_find(const Pipeline& pipeline) {
  Builder stages;
  pipeline.explain_stages(stages);
  return pipeline.scan() != nullptr &&
         std::ranges::all_of(stages.finish_view(), [](const Element& stage) {
           const std::string_view name = stage.value.as_document().front().name;
           return name == "$project" || name == "$skip" || name == "$limit";
         });
}

}  // namespace

Document describe_query(const Context& context, const Arguments& command, Query& query,
                        const PlannedQuery& planned, Verbosity verbosity) {
  Explanation explanation{planned, command, verbosity};
  if (is_write(command.name())) {
    query.source = std::make_unique<DryWrite>(query, WriteRequest::parse(command),
                                              filter_of(planned.pipeline));
  } else if (command.name() == "count" && planned.scan != nullptr &&
             !(context.route && context.route->partial)) {
    query.source = std::make_unique<Count>(std::move(query.source), *planned.scan);
  }
  if (verbosity != Verbosity::kQueryPlanner) {
    query::for_each_row(*query.source, [](const query::Row&) {});
  }
  explanation.millis = millis_since(planned.started);

  Builder reply;
  reply.add("explainVersion", "1");
  if (command.name() == "aggregate" && !is_like_find(planned.pipeline)) {
    explanation.add_stages(reply);
  } else {
    explanation.add_plan(reply, *query.source);
  }
  end_explain_reply(reply, context, query);
  return reply.finish();
}

}  // namespace ostraca::shard
