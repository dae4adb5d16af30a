// RouterData::explain(): the shards' answers, in the shape that mongos gives them.

#include <algorithm>

#include "proto/all_but.h"
#include "router/data_service.h"
#include "router/reads.h"
#include "server/commands/explain_reply.h"

namespace ostraca::router {
namespace {

using query::Verbosity;

struct ShardAnswer {
  const cluster::ReplicaSetClient* shard;
  std::string host;
  Document reply;

  DocumentView section(std::string_view name) const {
    return Fields(reply, "explain").document_or_empty(name);
  }
};

struct Explanation {
  std::vector<ShardAnswer> answers;  // None if the query reaches no shard.
  bool split = false;
  std::int64_t millis = 0;
};

Explanation ask_shards(RoutingCache& cache, Context& context, const Arguments& args, Query& query) {
  const query::Pipeline& pipeline = *query.pipeline;
  if (!pipeline.starts_on_shards() || query.collection().collection() == query::kNoCollection) {
    return {};
  }
  const net::Deadline began = net::Clock::now();
  for (Routing routing(cache, query.collection(), IfNoDatabase::kReturnNull);
       routing.table() != nullptr; routing.refresh()) {
    Errand errand = Errand::read(args.all(), context.read_preference);
    errand.route.now = query.now;
    std::vector<Target> targets;
    if (pipeline.scan() == nullptr) {
      std::ranges::copy(routing.table()->targets(), std::back_inserter(targets));
    } else {
      query.inherit_collation(routing.table()->collator());
      ReadPlan plan(*routing.table(), pipeline);
      targets = std::move(plan.targets);
      errand.route.partial = plan.split;
    }
    const std::vector<RemoteReply> replies = errand.ask_all(targets);
    if (any_stale(replies)) continue;
    const auto took = duration_cast<std::chrono::milliseconds>(net::Clock::now() - began);
    Explanation explanation{.split = errand.route.partial, .millis = took.count()};
    for (std::size_t i = 0; i < targets.size(); ++i) {
      Document reply = relay(context, replies[i]);
      explanation.answers.push_back(
          {targets[i].shard, replies[i].host->to_string(), std::move(reply)});
    }
    return explanation;
  }
  return {};
}

void add_split_pipeline(Builder& out, const query::Pipeline& pipeline) {
  const query::SplitPipeline parts = pipeline.split();
  out.add("mergeType", "router").open_document("splitPipeline").open_array("shardsPart");
  parts.shard.explain_stages(out);
  out.close().open_array("mergerPart");
  out.push(Document{{"$mergeCursors", Document{{"sorted", parts.sorted}}}});
  parts.merger.explain_stages(out);
  out.close().close();
}

void add_aggregate(Builder& out, const Query& query, const Explanation& explanation) {
  if (explanation.answers.empty()) {
    out.open_array("stages");
    query.pipeline->explain_stages(out);
    out.close();
    return;
  }
  if (explanation.split) {
    add_split_pipeline(out, *query.pipeline);
  } else {
    out.add("splitPipeline", Value::null());
  }
  out.open_document("shards");
  for (const ShardAnswer& answer : explanation.answers) {
    out.open_document(answer.shard->name()).add("host", answer.host);
    for (const auto& [name, value] : answer.reply) {
      if (name == "explainVersion" || name == "stages" || name == "queryPlanner" ||
          name == "executionStats") {
        out.add(name, value);
      }
    }
    out.close();
  }
  out.close();
}

std::string_view top_stage(const Query& query, const Explanation& explanation) {
  const std::string_view command = query.command.view().front().name;
  if (explanation.answers.empty()) return "EOF";
  if (command == "update" || command == "delete") return "SHARD_WRITE";
  if (explanation.answers.size() == 1) return "SINGLE_SHARD";
  const bool sorted = command == "find" && query.pipeline->scan()->sort != nullptr;
  return sorted ? "SHARD_MERGE_SORT" : "SHARD_MERGE";
}

void add_query_planner(Builder& out, std::string_view stage, const Explanation& explanation) {
  out.open_document("queryPlanner").open_document("winningPlan");
  out.add("stage", stage).open_array("shards");
  for (const ShardAnswer& answer : explanation.answers) {
    out.push_document().add("explainVersion", answer.reply["explainVersion"]);
    out.add("shardName", answer.shard->name());
    out.add("connectionString", answer.shard->connection_string().to_string());
    out.add("serverInfo", answer.reply["serverInfo"]);
    out.add_all(answer.section("queryPlanner")).close();
  }
  out.close().close().close();
}

std::int64_t total(const Explanation& explanation, std::string_view name) {
  std::int64_t sum = 0;
  for (const ShardAnswer& answer : explanation.answers) {
    sum += Fields(answer.section("executionStats"), "executionStats")
               .optional_integer(name)
               .value_or(0);
  }
  return sum;
}

// The shards of a split find return the rows that the router goes on to skip or cut.
std::int64_t rows_returned(const Query& query, const Explanation& explanation) {
  const std::int64_t received = total(explanation, "nReturned");
  if (!explanation.split || query.command.view().front().name != "find") return received;
  const Fields find(query.command, "find");
  const std::int64_t left =
      std::max<std::int64_t>(received - find.optional_count("skip").value_or(0), 0);
  const std::int64_t limit = find.optional_count("limit").value_or(0);
  return limit == 0 ? left : std::min(left, limit);
}

void add_execution_stats(Builder& out, std::string_view stage, const Query& query,
                         const Explanation& explanation, Verbosity verbosity) {
  const Document totals{
      {"nReturned", Value::narrowest(rows_returned(query, explanation))},
      {"executionTimeMillis", Value::narrowest(explanation.millis)},
      {"totalKeysExamined", Value::narrowest(total(explanation, "totalKeysExamined"))},
      {"totalDocsExamined", Value::narrowest(total(explanation, "totalDocsExamined"))}};
  out.open_document("executionStats").add_all(totals);
  out.open_document("executionStages").add("stage", stage).add_all(totals);
  out.add("totalChildMillis", total(explanation, "executionTimeMillis")).open_array("shards");
  for (const ShardAnswer& answer : explanation.answers) {
    out.push_document().add("shardName", answer.shard->name());
    add_all_but(out, answer.section("executionStats"), "allPlansExecution");
    out.close();
  }
  out.close().close();
  if (verbosity == Verbosity::kAllPlansExecution) {
    out.open_array("allPlansExecution");
    for (const ShardAnswer& answer : explanation.answers) {
      out.push(Document{{"shardName", answer.shard->name()},
                        {"allPlans", answer.section("executionStats")["allPlansExecution"]}});
    }
    out.close();
  }
  out.close();
}

}  // namespace

Document RouterData::explain(Context& context, const Arguments& args, Query& query,
                             Verbosity verbosity) {
  const Explanation explanation = ask_shards(cache_, context, args, query);
  Builder out;
  if (query.command.view().front().name == "aggregate") {
    add_aggregate(out, query, explanation);
  } else {
    const std::string_view stage = top_stage(query, explanation);
    add_query_planner(out, stage, explanation);
    if (verbosity != Verbosity::kQueryPlanner) {
      add_execution_stats(out, stage, query, explanation, verbosity);
    }
  }
  end_explain_reply(out, context, query);
  return out.finish();
}

}  // namespace ostraca::router
