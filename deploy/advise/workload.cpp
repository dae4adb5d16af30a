#include "deploy/advise/workload.h"

#include <algorithm>

namespace ostraca::deploy::advise {
namespace {

// Where each command, or statement of a write, has its filter and its update.
struct Form {
  std::string_view name;
  std::string_view filter;
  std::string_view update;
};

constexpr Form kForms[] = {
    {"find", "filter"},
    {"aggregate"},
    {"count", "query"},
    {"distinct", "query"},
    {"findAndModify", "query", "update"},
    {"findandmodify", "query", "update"},
};
constexpr Form kStatement{"", "q", "u"};

// $sortByCount is written out, so that it counts as the $group that it is.
void copy_stages(Builder& pipeline, DocumentView stages) {
  for (const auto& [name, operand] : stages_of(stages)) {
    if (name == "$sortByCount") {
      const Document group{{"_id", operand}, {"count", Document{{"$sum", 1}}}};
      pipeline.push(Document{{"$group", group}});
      pipeline.push(Document{{"$sort", Document{{"count", -1}}}});
    } else {
      pipeline.push(Document{{name, operand}});
    }
  }
}

void set_pipeline(Request& request, Document pipeline) {
  request.pipeline = std::move(pipeline);
  request.summarizes = std::ranges::any_of(stages_of(request.pipeline), [](const Element& stage) {
    return stage.name == "$group" || stage.name == "$count";
  });
  request.filter = {};
  request.sort = {};
  std::vector<DocumentView> filters;
  for (const auto& [name, operand] : stages_of(request.pipeline)) {
    if (name == "$match") {
      filters.push_back(fields_of(operand));
    } else if (name == "$sort" && request.sort.empty()) {
      request.sort = Document(fields_of(operand));
    } else {
      break;
    }
  }
  if (filters.size() == 1) request.filter = Document(filters.front());
  if (filters.size() <= 1) return;
  Builder all;
  all.open_array("$and");
  for (const DocumentView filter : filters) all.push(filter);
  request.filter = all.close().finish();
}

Request read_request(const Form& form, DocumentView command) {
  const Value update = form.update.empty() ? Value() : command[form.update];
  Request request{.filter = Document(fields_of(command[form.filter])),
                  .sort = Document(fields_of(command["sort"])),
                  .collation = Document(fields_of(command["collation"])),
                  .update = Document(update.is_document() ? update.as_document() : DocumentView()),
                  .is_update = !update.is_missing(),
                  .is_upsert = command["upsert"].truthy(),
                  .is_hinted = command["hint"].is_string() || !fields_of(command["hint"]).empty(),
                  .has_variables = !fields_of(command["let"]).empty()};
  if (request.collation["locale"].identical("simple")) request.collation = {};
  request.summarizes = form.name == "count" || form.name == "distinct";
  if (form.name != "aggregate") return request;
  Builder pipeline;
  copy_stages(pipeline, fields_of(command["pipeline"]));
  set_pipeline(request, pipeline.finish());
  return request;
}

// MongoDB has an entry for each statement of a write, and Ostraca one for the command.
std::vector<Request> read_requests(DocumentView command) {
  const Form* form = std::ranges::find(kForms, command.front().name, &Form::name);
  if (form != std::end(kForms)) return {read_request(*form, command)};
  if (command.has("q")) return {read_request(kStatement, command)};
  std::vector<Request> requests;
  for (const std::string_view batch : {"updates", "deletes"}) {
    for (const Element& statement : fields_of(command[batch])) {
      requests.push_back(read_request(kStatement, fields_of(statement.value)));
    }
  }
  return requests;
}

void add_costs(Request& request, DocumentView entry, std::size_t statements) {
  const auto share = [&](std::string_view field) {
    return number(entry[field]) / static_cast<double>(statements);
  };
  const double shards = std::max(number(entry["nShards"]), 1.0);
  request.effort = {.runs = entry.has("originatingCommand") ? 0 : 1 / shards,
                    .examined = std::max(share("docsExamined"), share("keysExamined")),
                    .returned = std::max(share("nreturned"), share("nMatched") + share("ndeleted")),
                    .millis = share("millis")};
  request.scanned = entry["planSummary"].bytes().find("COLLSCAN") != std::string_view::npos;
  request.sorted = entry["hasSortStage"].truthy() && !request.sort.empty();
  if (entry["ts"].type() == Type::kDate) request.time = entry["ts"].as_date();
}

// A read of a plain view runs the view's stages on its collection. Returns that one's name.
std::string_view expand_view(Request& request, DocumentView view) {
  Builder pipeline;
  copy_stages(pipeline, fields_of(view["pipeline"]));
  copy_stages(pipeline, request.pipeline);
  if (request.pipeline.empty() && !request.filter.empty()) {
    pipeline.push(Document{{"$match", request.filter}});
  }
  set_pipeline(request, pipeline.finish());
  return view["viewOn"].bytes();
}

void add_joins(Database& database, const Request& request) {
  for (const auto& [name, operand] : stages_of(request.pipeline)) {
    const DocumentView lookup = fields_of(operand);
    if (name != "$lookup" || !lookup["foreignField"].is_string()) continue;
    const auto foreign = database.collections.find(lookup["from"].bytes());
    if (foreign == database.collections.end()) continue;
    foreign->second.requests.push_back(
        {.filter = Document{{lookup["foreignField"].as_string(), true}},
         .collation = request.collation,
         .is_join = true,
         .effort = {.runs = request.effort.runs, .millis = request.effort.millis},
         .time = request.time});
  }
}

}  // namespace

bool add_profile_entry(Database& database, DocumentView entry) {
  const Value origin = entry["originatingCommand"];
  const DocumentView command = fields_of(origin.is_missing() ? entry["command"] : origin);
  if (entry.has("errCode") || command["comment"].identical(kOwnComment)) return false;
  const std::string_view ns = entry["ns"].bytes();
  const std::string_view name = ns.substr(ns.find('.') + 1);
  const auto view = database.views.find(name);
  // A router reads the view's collection by a second command, which has its own entries.
  if (view != database.views.end() &&
      (view->second["materialized"].truthy() || entry.has("nShards"))) {
    return true;
  }

  std::vector<Request> requests = read_requests(command);
  for (Request& request : requests) {
    const auto collection = database.collections.find(
        view == database.views.end() ? name : expand_view(request, view->second));
    if (collection == database.collections.end()) return false;
    add_costs(request, entry, requests.size());
    add_joins(database, request);
    collection->second.requests.push_back(std::move(request));
  }
  return !requests.empty();
}

DocumentView fields_of(Value value) {
  return value.is_document() || value.is_array() ? value.as_document() : DocumentView();
}

double number(Value value) { return value.is_number() ? value.to_double() : 0; }

std::vector<Element> stages_of(DocumentView pipeline) {
  std::vector<Element> stages;
  for (const Element& stage : pipeline) stages.push_back(fields_of(stage.value).front());
  return stages;
}

}  // namespace ostraca::deploy::advise
