#include "server/commands/view_reading.h"

#include <algorithm>

#include "server/auth/caller.h"
#include "server/query/collation.h"
#include "server/query/pipeline/written.h"
#include "server/server.h"

namespace ostraca {
namespace {

constexpr ErrorCode kReadsView{169};

constexpr std::string_view kViewCommands[] = {"find", "aggregate", "count", "distinct"};
// Of the commands' own fields, those that mean the same to aggregate.
constexpr std::string_view kKeptFields[] = {"let", "hint", "allowDiskUse",
                                            "bypassDocumentValidation"};
// These are about a collection's records, indexes and shards.
constexpr std::string_view kRefusedFields[] = {
    "tailable", "awaitData", "returnKey", "showRecordId", "min", "max", "allowPartialResults"};
// Metadata outlives the fields that it was made of: an index's key, a sort's key, a location. And
// reading one kind keeps all the others in the row.
constexpr std::string_view kMetadataOperator[] = {"$meta"};

// Owns what its rows come from, and lets go of that last.
template <class Owner>
class OwningSource final : public query::Source {
 public:
  OwningSource(std::unique_ptr<Owner> owner, std::unique_ptr<Source> rows)
      : Source("VIEW"), owner_(std::move(owner)), rows_(std::move(rows)) {}

  void explain(Builder& out, query::Verbosity verbosity) const override {
    rows_->explain(out, verbosity);
  }
  query::Examined examined() const override { return rows_->examined(); }

 private:
  bool fill(query::Batch& batch) override { return rows_->next(batch); }

  std::unique_ptr<Owner> owner_;
  std::unique_ptr<Source> rows_;
};

struct NestedRead {
  query::Environment environment;
  Document stages;
  std::optional<query::Pipeline> pipeline;
};

ResolvedView decode(DocumentView encoded) {
  const Fields fields(encoded, ResolvedView::kField);
  ResolvedView view{Namespace::parse(fields.string("ns")), Document(fields.array("pipeline")),
                    Document(fields.document("collation"))};
  for (const std::string_view name : fields.strings("reads")) {
    view.reads.push_back(Namespace::parse(name));
  }
  return view;
}

Document reply_field(const ResolvedView& view) {
  Builder out;
  out.open_document(ResolvedView::kField).add("ns", view.collection.full());
  out.add("pipeline", Value::array(view.stages)).add("collation", view.collation);
  out.open_array("reads");
  for (const Namespace& name : view.reads) out.push(name.full());
  return out.close().close().finish();
}

[[noreturn]] void raise_field(Document field) {
  throw Error(kReadsView, "The name is that of a view", std::move(field));
}

void require_collation(const Collator* collator, const ResolvedView& view) {
  if (collator == query::parse_collation(view.collation)) return;
  fail(ErrorCode::kOptionNotSupportedOnView, "A view can be read only with its own collation");
}

void push_all(Builder& stages, DocumentView more) {
  for (const Element& stage : more) stages.push(stage.value);
}

// The stages that the fields of a find, count or distinct stand for.
void push_selection(Builder& stages, const Fields& command) {
  const auto push_document = [&](std::string_view stage, DocumentView spec) {
    if (!spec.empty() && !spec.has("$natural")) stages.push(Document{{stage, spec}});
  };
  const auto push_number = [&](std::string_view stage, std::string_view field) {
    const std::int64_t count = std::max(command.optional_integer(field).value_or(0), -INT64_MAX);
    if (count != 0) stages.push(Document{{stage, std::abs(count)}});
  };
  push_document("$match", command.document_or_empty(command.has("query") ? "query" : "filter"));
  push_document("$sort", command.document_or_empty("sort"));
  push_number("$skip", "skip");
  push_number("$limit", "limit");
  push_document("$project", command.document_or_empty("projection"));
}

Array stages_for(const Fields& command, const ResolvedView& view) {
  Builder own;
  push_all(own, command.array_or_empty("pipeline"));
  push_selection(own, command);
  if (command.all().front().name == "count") own.push(Document{{"$count", "n"}});
  Builder stages;
  push_all(stages, view.stages);
  push_after_view(stages, own.finish_view());
  return stages.finish_array();
}

}  // namespace

void push_after_view(Builder& stages, DocumentView more) {
  if (!stages.empty() && !auth::Caller::current().is_nobody() &&
      query::mentions(more, kMetadataOperator)) {
    fail(ErrorCode::kOptionNotSupportedOnView,
         "Under access control $meta cannot be used on a view, since it could show hidden fields");
  }
  push_all(stages, more);
}

void ResolvedView::raise() const { raise_field(reply_field(*this)); }

void ResolvedView::raise_if_in(DocumentView reply) {
  if (const Value view = reply[kField]; !view.is_missing()) raise_field({{kField, view}});
}

std::optional<ResolvedView> find_view(FunctionRef<void()> attempt) {
  try {
    attempt();
    return std::nullopt;
  } catch (const Error& error) {
    if (error.code() != kReadsView) throw;
    return decode(Fields(error.details(), "error").document(ResolvedView::kField));
  }
}

Document command_for_view(const Context& context, const Query& query, const ResolvedView& view) {
  const std::string_view name = query.command.view().front().name;
  const Fields command(query.command, name);
  if (std::ranges::count(kViewCommands, name) == 0) {
    fail(ErrorCode::kCommandNotSupportedOnView, "{} is a view", query.collection().full());
  }
  for (const std::string_view field : kRefusedFields) {
    const Value value = command[field];
    if (value.is_document() ? value.as_document().empty() : !value.truthy()) continue;
    fail(ErrorCode::kInvalidPipelineOperator, "{} cannot be used on a view", field);
  }
  if (const DocumentView given = command.document_or_empty("collation"); !given.empty()) {
    require_collation(query::parse_collation(given), view);
  }

  Builder out;
  out.add("aggregate", view.collection.collection()).add("pipeline", stages_for(command, view));
  // Spelled out even if it is simple, since the collection may have a default.
  out.add("collation", query::collation_spec(query::parse_collation(view.collation)));
  out.add("cursor", DocumentView());
  if (command.document_or_empty("sort").has("$natural") && !command.has("hint")) {
    out.add("hint", command["sort"]);
  }
  const std::span<const Field> own = context.server.commands().find(name)->fields;
  for (const auto& [field, value] : query.command) {
    const bool is_generic = field != name && std::ranges::count(own, field, &Field::name) == 0;
    if (is_generic || std::ranges::count(kKeptFields, field) != 0) out.add(field, value);
  }
  return out.finish();
}

void open_through_view(Context& context, Query& query, FunctionRef<void(Query&)> open) {
  const std::optional<ResolvedView> view = find_view([&] { open(query); });
  if (!view) return;
  if (context.route) {
    context.reply_fields = reply_field(*view);
    query.source = query::make_documents_source({});
    return;
  }
  const Document command = command_for_view(context, query, *view);
  std::unique_ptr<Query> inner =
      Query::parse(context, Arguments(command, query.collection().database()));
  // The collection may have given way to a view since.
  open_through_view(context, *inner, open);
  // The rows are written by the outer query, under the view's collation.
  if (query.pipeline->output() != nullptr) query.inherit_collation(inner->environment.collator);
  std::unique_ptr<query::Source> rows = std::move(inner->source);
  if (query.command.view().front().name == "distinct") {
    rows = query::Pipeline::for_distinct(query.command["key"].as_string(), {}, inner->environment)
               .run(std::move(rows));
  }
  query.source = std::make_unique<OwningSource<Query>>(std::move(inner), std::move(rows));
}

std::unique_ptr<query::Source> open_nested_view(const query::Pipeline& pipeline,
                                                const ResolvedView& view) {
  require_collation(pipeline.environment().collator, view);
  Builder stages;
  push_all(stages, view.stages);
  push_after_view(stages, pipeline.stages_as_written());
  auto read = std::make_unique<NestedRead>(NestedRead{pipeline.environment(), stages.finish()});
  read->environment.ns = view.collection;
  read->pipeline.emplace(query::Pipeline::parse(read->stages, read->environment));
  std::unique_ptr<query::Source> rows = read->environment.collections->open(*read->pipeline);
  return std::make_unique<OwningSource<NestedRead>>(std::move(read), std::move(rows));
}

}  // namespace ostraca
