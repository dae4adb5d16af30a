#include <algorithm>
#include <limits>

#include "proto/error.h"
#include "proto/limits.h"
#include "server/query/expression/names.h"
#include "server/query/match/predicate.h"
#include "server/query/pipeline/projection_tree.h"

namespace ostraca::query {
namespace {

enum class Dialect : std::uint8_t { kFind, kProject, kAddFields };

constexpr std::string_view kPositionalSuffix = ".$";

bool is_flag(Value value) { return value.is_number() || value.type() == Type::kBool; }

// Empty unless the argument has the form that find has always had; any other is an expression.
std::optional<SliceArray> read_slice(Value argument) {
  constexpr std::int64_t kMost = std::numeric_limits<std::int32_t>::max();
  const auto clamped = [=](Value number) { return std::clamp(number.to_long(), -kMost, kMost); };
  if (argument.is_number()) {
    const std::int64_t count = clamped(argument);
    return count < 0 ? SliceArray{count, kMost} : SliceArray{0, count};
  }
  if (!argument.is_array() || argument.as_document().count() != 2) return std::nullopt;
  auto element = argument.as_document().begin();
  const Value start = element->value;
  const Value count = (++element)->value;
  if (!start.is_number() || !count.is_number() || clamped(count) <= 0) return std::nullopt;
  return SliceArray{clamped(start), clamped(count)};
}

bool uses_whole_document(const Predicate& predicate) {
  return predicate.test == Test::kExpression || predicate.test == Test::kSchema ||
         std::ranges::any_of(predicate.children, uses_whole_document);
}

// For a filter that is to pick an element of an array.
void require_plain(const Filter& filter) {
  if (filter.empty() || !uses_whole_document(*filter.root())) return;
  fail(ErrorCode::kQueryFeatureNotAllowed,
       "$expr and $jsonSchema cannot choose the element of a projection");
}

class ProjectionParser {
 public:
  ProjectionParser(Dialect dialect, const Environment& environment)
      : dialect_(dialect), environment_(environment) {}

  std::unique_ptr<Projection::Tree> parse(DocumentView spec, std::shared_ptr<const Filter> filter) {
    tree_->filter = std::move(filter);
    parse_fields(spec);
    tree_->kind = final_kind();
    if (tree_->kind == ProjectionKind::kInclusion && !tree_->fields.find("_id")) {
      tree_->fields.add("_id").action = KeepField{};
    }
    if (!tree_->positional) tree_->filter = nullptr;
    return std::move(tree_);
  }

 private:
  using Action = decltype(ProjectedField::action);

  ProjectionKind final_kind() const {
    if (dialect_ == Dialect::kAddFields) return ProjectionKind::kAddFields;
    const bool includes = keeps_id_ || (tree_->has_first_match && !has_slice_) ||
                          (has_meta_ && dialect_ == Dialect::kProject);
    return kind_.value_or(includes ? ProjectionKind::kInclusion : ProjectionKind::kExclusion);
  }

  void parse_fields(DocumentView spec) {
    for (auto [name, value] : spec) {
      const bool is_positional = strip_positional(name);
      const std::size_t outer_size = path_.size();
      extend_path(name);
      if (is_positional) {
        parse_positional(value);
      } else {
        parse_value(value);
      }
      path_.resize(outer_size);
    }
  }

  bool strip_positional(std::string_view& name) const {
    if (dialect_ == Dialect::kAddFields) return false;
    if (name.find(".$.") != name.npos || name.starts_with("$.")) {
      fail(ErrorCode{31394}, "A positional projection may only end a path: {}", name);
    }
    if (!name.ends_with(kPositionalSuffix)) return false;
    name.remove_suffix(kPositionalSuffix.size());
    return true;
  }

  void extend_path(std::string_view dotted) {
    const FieldPath parsed = parse_field_path(dotted);
    for (std::size_t depth = 0; depth < parsed.size(); ++depth) {
      // The tree refers to the spec's bytes, not to the copy in `parsed`.
      path_.push_back(dotted.substr(0, parsed[depth].size()));
      dotted.remove_prefix(std::min(dotted.size(), parsed[depth].size() + 1));
    }
    if (std::ssize(path_) > kMaxNesting) fail(ErrorCode::kOverflow, "A projected path is too long");
  }

  std::string dotted_path() const {
    std::string dotted(path_.front());
    for (std::size_t depth = 1; depth < path_.size(); ++depth)
      dotted.append(".").append(path_[depth]);
    return dotted;
  }

  bool is_operator(Value value) const {
    if (!value.is_document()) return false;
    for (const auto& [name, argument] : value.as_document()) {
      if (dialect_ != Dialect::kAddFields) {
        const bool is_reference = name == "$id" || name == "$ref" || name == "$db";
        return name.starts_with('$') && !is_reference && value.as_document().count() == 1;
      }
      if (name.starts_with('$')) return true;
      if (name.find('.') != name.npos) {
        fail(ErrorCode{40183}, "A nested object may not have the dotted name '{}'", name);
      }
    }
    return false;
  }

  void parse_value(Value value) {
    if (is_operator(value)) return parse_operator(value.as_document());
    if (value.is_document() && !value.as_document().empty())
      return parse_fields(value.as_document());
    if (dialect_ == Dialect::kAddFields) return place(Expression::parse(value, environment_));
    if (value.is_document()) {
      fail(ErrorCode{51270}, "The projection of '{}' may not be an empty object", dotted_path());
    }
    if (is_flag(value)) return parse_flag(value.truthy());
    decide(ProjectionKind::kInclusion, 31310);
    place(Expression::parse(value, environment_));
  }

  void parse_flag(bool keeps) {
    place(keeps ? Action(KeepField{}) : Action(DropField{}));
    // _id may go against the other fields.
    if (path_.size() == 1 && path_.front() == "_id") {
      keeps_id_ = keeps;
    } else if (keeps) {
      decide(ProjectionKind::kInclusion, 31253);
    } else {
      decide(ProjectionKind::kExclusion, 31254);
    }
  }

  void parse_operator(DocumentView spec) {
    const auto [name, argument] = spec.front();
    if (spec.count() > 1) {
      fail(ErrorCode{40181}, "An expression must have exactly one field");
    }
    if (dialect_ == Dialect::kProject && name == "$elemMatch") {
      fail(ErrorCode::kInvalidPipelineOperator, "Only find has the projection $elemMatch");
    }
    if (dialect_ == Dialect::kFind) {
      if (name == "$elemMatch") return parse_first_match(spec);
      const auto slice = name == "$slice" && is_free() ? read_slice(argument) : std::nullopt;
      has_slice_ = has_slice_ || slice.has_value();
      if (slice) return place(*slice);
    }
    if (dialect_ != Dialect::kAddFields && !is_operator_name(name)) {
      fail(ErrorCode{31325}, "Unknown expression {}", name);
    }
    Expression expression = Expression::parse(spec, environment_);
    if (name != "$meta") decide(ProjectionKind::kInclusion, 31252);
    has_meta_ = has_meta_ || name == "$meta";
    place(std::move(expression));
  }

  void parse_first_match(DocumentView condition) {
    if (!condition.front().value.is_document())
      fail(ErrorCode{31274}, "$elemMatch takes an object");
    if (path_.size() > 1) fail(ErrorCode{31275}, "Cannot use $elemMatch on a nested field");
    if (tree_->positional) fail(ErrorCode{31255}, "Cannot use both $elemMatch and a position");
    FirstMatch match{Document{{path_.front(), condition}}};
    match.filter = parse_filter(match.spec, environment_);
    require_plain(match.filter);
    tree_->has_first_match = true;
    place(std::move(match));
  }

  void parse_positional(Value value) {
    if (value.is_document()) fail(ErrorCode{31271}, "A positional projection takes no expression");
    if (!is_flag(value)) fail(ErrorCode{31308}, "A positional projection takes no literal");
    if (!value.truthy()) fail(ErrorCode{31395}, "A positional projection cannot exclude");
    if (dialect_ != Dialect::kFind) fail(ErrorCode{31324}, "Only find has positional projection");
    if (tree_->positional) fail(ErrorCode{31276}, "A projection may have only one position");
    if (tree_->has_first_match) fail(ErrorCode{31256}, "Cannot use both a position and $elemMatch");
    decide(ProjectionKind::kInclusion, 31253);
    if (tree_->filter != nullptr) require_plain(*tree_->filter);
    tree_->positional.emplace(dotted_path());
    place(KeepField{});
  }

  void decide(ProjectionKind kind, int code_if_other) {
    if (kind_.value_or(kind) != kind) {
      fail(ErrorCode{code_if_other}, "The field '{}' does not belong in an {} projection",
           dotted_path(), kind == ProjectionKind::kInclusion ? "exclusion" : "inclusion");
    }
    kind_ = kind;
  }

  [[noreturn]] void collide(int code) const {
    fail(ErrorCode{dialect_ == Dialect::kAddFields ? 40176 : code}, "Path collision at {}",
         dotted_path());
  }

  // Whether nothing has been placed at, above or below the current path.
  bool is_free() const {
    const ProjectedFields* level = &tree_->fields;
    for (const std::string_view name : path_) {
      if (level == nullptr) return false;
      const std::optional<std::size_t> index = level->find(name);
      if (!index) return true;
      level = std::get_if<ProjectedFields>(&level->all()[*index].action);
    }
    return false;
  }

  void place(Action action) {
    const bool computes = std::holds_alternative<Expression>(action);
    tree_->computes = tree_->computes || computes;
    ProjectedFields* level = &tree_->fields;
    for (std::size_t depth = 0; depth + 1 < path_.size(); ++depth) {
      const std::optional<std::size_t> index = level->find(path_[depth]);
      ProjectedField& parent = index ? level->at(*index) : level->add(path_[depth]);
      parent.computes = parent.computes || computes;
      level = std::get_if<ProjectedFields>(&parent.action);
      if (level == nullptr) collide(31249);
    }
    if (level->find(path_.back())) collide(31250);
    ProjectedField& field = level->add(path_.back());
    field.action = std::move(action);
    field.computes = computes;
  }

  Dialect dialect_;
  const Environment& environment_;
  std::unique_ptr<Projection::Tree> tree_ = std::make_unique<Projection::Tree>();
  std::vector<std::string_view> path_;  // Of the field that is being parsed.
  std::optional<ProjectionKind> kind_;
  bool keeps_id_ = false;
  bool has_slice_ = false;
  bool has_meta_ = false;
};

}  // namespace

Projection Projection::for_find(DocumentView spec, std::shared_ptr<const Filter> filter,
                                const Environment& environment) {
  return Projection(ProjectionParser(Dialect::kFind, environment).parse(spec, std::move(filter)));
}

Projection Projection::for_project(DocumentView spec, const Environment& environment) {
  if (spec.empty()) fail(ErrorCode{51272}, "A projection must have at least one field");
  return Projection(ProjectionParser(Dialect::kProject, environment).parse(spec, nullptr));
}

Projection Projection::for_add_fields(DocumentView spec, const Environment& environment) {
  return Projection(ProjectionParser(Dialect::kAddFields, environment).parse(spec, nullptr));
}

}  // namespace ostraca::query
