#include "server/commands/query.h"

#include <algorithm>

#include "server/auth/caller.h"
#include "server/commands/write_request.h"
#include "server/node_memory.h"
#include "server/parameters.h"
#include "server/query/collation.h"
#include "server/server.h"

namespace ostraca {
namespace {

using query::Environment;
using query::Pipeline;

Pipeline parse_find(const Arguments& args, Environment& environment) {
  return Pipeline::for_find({.filter = args.document_or_empty("filter"),
                             .sort = args.document_or_empty("sort"),
                             .projection = args.document_or_empty("projection"),
                             .skip = args.optional_count("skip").value_or(0),
                             .limit = args.optional_count("limit").value_or(0),
                             .hint = args["hint"],
                             .min = args.document_or_empty("min"),
                             .max = args.document_or_empty("max"),
                             .return_key = args.flag("returnKey"),
                             .show_record_id = args.flag("showRecordId")},
                            environment);
}

Pipeline parse_aggregate(const Arguments& args, Environment& environment) {
  return Pipeline::parse(args.array("pipeline"), environment, args["hint"]);
}

// A negative limit counts as its size.
std::int64_t count_limit(Value given) {
  if (given.is_missing()) return 0;
  const std::optional<std::int64_t> limit = given.to_exact_long();
  if (given.is_number() && !limit) fail(ErrorCode::kFailedToParse, "limit must be a whole number");
  if (!limit || *limit == INT64_MIN) fail(ErrorCode::kBadValue, "limit is not a valid number");
  return std::abs(*limit);
}

Pipeline parse_count(const Arguments& args, Environment& environment) {
  return Pipeline::for_count({.filter = args.document_or_empty("query"),
                              .skip = args.optional_count("skip").value_or(0),
                              .limit = count_limit(args["limit"]),
                              .hint = args["hint"]},
                             environment);
}

Pipeline parse_distinct(const Arguments& args, Environment& environment) {
  if (args.string("key").find('\0') != std::string_view::npos) {
    fail(ErrorCode{9527900}, "The key of distinct cannot hold a null byte");
  }
  return Pipeline::for_distinct(args.string("key"),
                                {.filter = args.document_or_empty("query"), .hint = args["hint"]},
                                environment);
}

Pipeline parse_search_of_write(const Arguments& args, Environment& environment) {
  const WriteRequest request = WriteRequest::parse(args);
  if (request.statements.size() != 1) {
    fail(ErrorCode::kInvalidLength, "explained write batches must be of size 1");
  }
  const WriteStatement& statement = request.statements.front();
  apply_collation(environment, statement.collation, environment.collator);
  return Pipeline::for_find({.filter = statement.filter,
                             .sort = statement.sort,
                             .limit = statement.multi ? 0 : 1,
                             .hint = statement.hint},
                            environment);
}

bool is_tailable(const Arguments& find) {
  if (!find.flag("tailable")) {
    if (find.flag("awaitData")) fail(ErrorCode::kFailedToParse, "awaitData needs tailable");
    return false;
  }
  const DocumentView sort = find.document_or_empty("sort");
  if (find.flag("singleBatch") || !(sort.empty() || equal(sort, Document{{"$natural", 1}}))) {
    fail(ErrorCode::kBadValue, "A tailable cursor takes neither singleBatch nor a sort");
  }
  return true;
}

struct QueryForm {
  std::string_view command;
  Pipeline (*parse)(const Arguments&, Environment&);
};

constexpr QueryForm kForms[] = {
    {"find", parse_find},
    {"aggregate", parse_aggregate},
    {"count", parse_count},
    {"distinct", parse_distinct},
    {"update", parse_search_of_write},
    {"delete", parse_search_of_write},
    {"findAndModify", parse_search_of_write},
    {"findandmodify", parse_search_of_write},
};

Namespace subject_of(const Arguments& args) {
  if (args.name() != "aggregate" || !args.subject().is_number()) return args.collection();
  if (args.subject().to_double() != 1) {
    fail(ErrorCode::kBadValue, "aggregate takes a collection's name or 1");
  }
  return {args.database(), query::kNoCollection};
}

void grant_resources(Query& query, Server& server, const Arguments& args) {
  Environment& environment = query.environment;
  NodeMemory& memory = server.memory();
  environment.memory = &query.memory.emplace(memory.query_bytes, memory.query_limits());
  const Parameters& parameters = server.parameters();
  environment.machine = &server.machine();
  environment.memory_budget_bytes = static_cast<std::size_t>(parameters.stage_memory_bytes.load());
  const Value asked = args["allowDiskUse"];
  environment.allows_disk =
      asked.is_nullish() ? parameters.allow_disk_use_by_default.load() : asked.truthy();
}

}  // namespace

std::unique_ptr<Query> Query::parse(const Context& context, const Arguments& request) {
  const auto* form = std::ranges::find(kForms, request.name(), &QueryForm::command);
  if (form == std::end(kForms)) {
    fail(ErrorCode::kIllegalOperation, "Cannot explain cmd: {}", request.name());
  }
  auto query = std::make_unique<Query>();
  query->command = Document(request.all());
  query->now = command_time(context);
  const Arguments args(query->command, request.database());
  query->environment.ns = subject_of(args);
  query->environment.strict_api = context.strict_api;
  query->environment.collections = &query->forwarder;
  grant_resources(*query, context.server, args);
  prepare_environment(query->environment, query->now, args.document_or_empty("let"),
                      args.document_or_empty("collation"));
  query->names_collation = !args.document_or_empty("collation").empty();
  query->tailable = form->parse == parse_find && is_tailable(args);
  query->pipeline.emplace(form->parse(args, query->environment));
  return query;
}

void Query::parse_again(const Collator* collator) {
  const Arguments args(command, collection().database());
  pipeline.reset();
  environment.variables.clear();
  prepare_environment(environment, now, args.document_or_empty("let"), {}, collator);
  const QueryForm& form = *std::ranges::find(kForms, args.name(), &QueryForm::command);
  pipeline.emplace(form.parse(args, environment));
}

ClusterTime command_time(const Context& context) {
  if (context.route && context.route->now) return *context.route->now;
  return ClusterClock::wall_time();
}

void apply_collation(query::Environment& environment, DocumentView collation,
                     const Collator* fallback) {
  environment.collator = collation.empty() ? fallback : query::parse_collation(collation);
}

void prepare_environment(query::Environment& environment, ClusterTime now, DocumentView variables,
                         DocumentView collation, const Collator* fallback) {
  environment.now = ClusterClock::to_date(now);
  environment.cluster_time = now;
  environment.cooperate_hook = net::cooperate;
  environment.user_roles = [] { return auth::Caller::current().roles(); };
  apply_collation(environment, collation, fallback);
  if (!variables.empty()) environment.define_variables(variables);
}

}  // namespace ostraca
