#include <algorithm>
#include <utility>

#include "proto/error.h"
#include "proto/fields.h"
#include "server/query/expression/names.h"
#include "server/query/pipeline/output.h"
#include "server/query/pipeline/stage.h"
#include "server/query/pipeline/time_series_options.h"

namespace ostraca::query {
namespace {

constexpr std::size_t kMaxNamespaceBytes = 255;

constexpr std::pair<std::string_view, WhenMatched> kWhenMatched[] = {
    {"merge", WhenMatched::kMerge},
    {"replace", WhenMatched::kReplace},
    {"keepExisting", WhenMatched::kKeepExisting},
    {"fail", WhenMatched::kFail},
};
constexpr std::pair<std::string_view, WhenNotMatched> kWhenNotMatched[] = {
    {"insert", WhenNotMatched::kInsert},
    {"discard", WhenNotMatched::kDiscard},
    {"fail", WhenNotMatched::kFail},
};

class OutputStage final : public Stage {
 public:
  OutputStage(const StageSpec& spec, Output output)
      : Stage(spec.name, spec.value), output_(std::move(output)) {}

  std::unique_ptr<Source> open(Opening opening) const override { return std::move(opening.input); }
  std::optional<Halves> halves() const override { return only_on_merger(); }
  const Output& output() const { return output_; }

 private:
  Output output_;
};

struct TargetCodes {
  int if_system_collection;
  int if_internal_database;
};

Namespace checked_target(const StageSpec& spec, std::string_view database,
                         std::string_view collection, TargetCodes codes) {
  if (database.find('$') != database.npos) {
    fail(ErrorCode::kInvalidNamespace, "The name of a database may not hold a '$'");
  }
  if (collection.find('$') != collection.npos ||
      database.size() + 1 + collection.size() > kMaxNamespaceBytes) {
    fail(ErrorCode::kIllegalOperation, "The target of {} is too long, or holds a '$'", spec.name);
  }
  Namespace target(database, collection);
  if (collection.starts_with("system.")) {
    fail(ErrorCode{codes.if_system_collection}, "{} cannot write to {}", spec.name, target.full());
  }
  if (is_internal_database(database)) {
    fail(ErrorCode{codes.if_internal_database}, "{} cannot write to {}", spec.name, database);
  }
  return target;
}

Namespace parse_into(const StageSpec& spec, Value into) {
  constexpr TargetCodes kCodes{31319, 31320};
  const std::string_view own = spec.environment.ns.database();
  if (into.is_string()) return checked_target(spec, own, into.as_string(), kCodes);
  if (!into.is_document()) fail(ErrorCode{51178}, "'into' must be a string or an object");
  const Fields fields(into.as_document(), "$merge.into");
  const std::string_view database = fields.allow_only({"db", "coll"}).string_or("db", "");
  const std::string_view collection = fields.string_or("coll", "");
  if (collection.empty()) fail(ErrorCode{5786801}, "'into' needs the name of a collection");
  return checked_target(spec, database.empty() ? own : database, collection, kCodes);
}

std::vector<FieldPath> parse_on(Value on) {
  if (on.is_missing()) return {};
  if (on.is_string()) return {parse_field_path(on.as_string())};
  if (!on.is_array()) fail(ErrorCode{51186}, "'on' must be a string or an array of strings");
  if (on.as_document().empty()) fail(ErrorCode{51187}, "'on' needs at least one field");
  std::vector<FieldPath> paths;
  for (const auto& [position, name] : on.as_document()) {
    if (!name.is_string()) fail(ErrorCode{51134}, "'on' may hold only strings");
    FieldPath path = parse_field_path(name.as_string());
    if (std::ranges::count(paths, path) != 0) fail(ErrorCode{31465}, "'on' has a field twice");
    if (paths.size() == kMaxKeyFields) fail(ErrorCode{51183}, "No index has so many fields");
    paths.push_back(std::move(path));
  }
  return paths;
}

template <class Mode, std::size_t kCount>
Mode find_mode(const std::pair<std::string_view, Mode> (&modes)[kCount], std::string_view name) {
  for (const auto& [known, mode] : modes) {
    if (known == name) return mode;
  }
  fail(ErrorCode::kBadValue, "'{}' is not a mode of $merge", name);
}

void parse_modes(const Fields& fields, Output& output) {
  if (const Value matched = fields["whenMatched"]; matched.is_array()) {
    fields.documents("whenMatched");
    output.when_matched = WhenMatched::kPipeline;
    output.pipeline = matched.as_document();
  } else if (matched.is_string()) {
    output.when_matched = find_mode(kWhenMatched, matched.as_string());
  } else if (!matched.is_missing()) {
    fail(ErrorCode{51191}, "whenMatched must be a string or an array");
  }
  output.when_not_matched =
      find_mode(kWhenNotMatched, fields.string_or("whenNotMatched", "insert"));
  const bool never_updates = output.when_matched == WhenMatched::kKeepExisting ||
                             output.when_matched == WhenMatched::kFail;
  if (never_updates && output.when_not_matched != WhenNotMatched::kInsert) {
    fail(ErrorCode{51181}, "With these modes $merge would neither update nor insert");
  }
}

void parse_variables(const Fields& fields, const Environment& environment, Output& output) {
  const DocumentView let = fields.document_or_empty("let");
  if (fields.has("let") && output.when_matched != WhenMatched::kPipeline) {
    fail(ErrorCode{51199}, "$merge takes 'let' only with a pipeline as whenMatched");
  }
  for (const auto& [name, value] : let) {
    if (name == "new") {
      if (!value.identical("$$ROOT")) fail(ErrorCode{51273}, "'new' can only be \"$$ROOT\"");
      continue;
    }
    require_variable_name(name);
    output.variables.push_back({name, Expression::parse(value, environment)});
  }
}

}  // namespace

void parse_out(const StageSpec& spec) {
  constexpr TargetCodes kCodes{17385, 31321};
  Output output{.replaces_target = true};
  if (spec.value.is_string()) {
    output.target =
        checked_target(spec, spec.environment.ns.database(), spec.value.as_string(), kCodes);
  } else {
    const Fields fields(spec.document(16990), spec.name);
    fields.allow_only({"db", "coll", "timeseries"});
    output.target = checked_target(spec, fields.string("db"), fields.string("coll"), kCodes);
    if (fields.has("timeseries")) {
      output.time_series = TimeSeriesOptions::parse(fields.document("timeseries")).encode();
    }
  }
  spec.out.push_back(std::make_shared<OutputStage>(spec, std::move(output)));
}

void parse_merge(const StageSpec& spec) {
  Output output;
  if (spec.value.is_string()) {
    output.target = parse_into(spec, spec.value);
  } else {
    const Fields fields(spec.document(static_cast<int>(ErrorCode::kTypeMismatch)), spec.name);
    const Value into =
        fields.allow_only({"into", "on", "let", "whenMatched", "whenNotMatched"})["into"];
    if (into.is_missing()) fields.fail_missing("into");
    if (into.identical("")) fail(ErrorCode{5786800}, "'into' must not be empty");
    output.target = parse_into(spec, into);
    output.on = parse_on(fields["on"]);
    parse_modes(fields, output);
    parse_variables(fields, spec.environment, output);
  }
  spec.out.push_back(std::make_shared<OutputStage>(spec, std::move(output)));
}

const Output* output_of(const Stages& stages) {
  if (stages.empty()) return nullptr;
  const auto* last = dynamic_cast<const OutputStage*>(stages.back().get());
  return last == nullptr ? nullptr : &last->output();
}

}  // namespace ostraca::query
