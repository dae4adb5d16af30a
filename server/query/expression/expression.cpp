#include "server/query/expression/expression.h"

#include <algorithm>
#include <utility>

#include "server/query/expression/names.h"
#include "server/query/expression/operator.h"
#include "server/query/metadata.h"

namespace ostraca::query {
namespace {

class Literal final : public Node {
 public:
  explicit Literal(Value value) : value_(value) {}

  Value evaluate(Frame&) const override { return value_; }
  std::optional<Value> constant() const override { return value_; }
  bool is_literal() const override { return true; }

 private:
  Value value_;
};

// A folded expression, or a variable of the Environment.
class Computed final : public Node {
 public:
  Computed(Value value, bool is_literal) : value_(value), is_literal_(is_literal) {}

  Value evaluate(Frame&) const override { return value_; }
  std::optional<Value> constant() const override { return value_.get(); }
  bool is_literal() const override { return is_literal_; }

 private:
  OwnedValue value_;
  bool is_literal_;
};

// An array on the way gives the array of what its documents have.
Value follow(Value value, const FieldPath& path, std::size_t depth, Frame& frame) {
  for (; depth < path.size() && value.is_document(); ++depth) {
    value = value.as_document()[path[depth]];
  }
  if (depth == path.size()) return value;
  if (!value.is_array()) return {};
  Builder found;
  for (const Element& element : value.as_document()) {
    if (!element.value.is_document()) continue;
    const Value below = follow(element.value, path, depth, frame);
    if (!below.is_missing()) found.push(below);
  }
  return frame.keep_array(found);
}

class Field final : public Node {
 public:
  Field(FieldPath path, bool from_root) : path_(std::move(path)), from_root_(from_root) {}

  Value evaluate(Frame& frame) const override {
    const Value first = (from_root_ ? frame.root() : frame.current())[path_.front()];
    return path_.is_top_level() ? first : follow(first, path_, 1, frame);
  }
  void add_needed_fields(NeededFields& needed) const override { needed.add(path_.dotted()); }
  std::optional<std::string_view> field_path() const override { return path_.dotted(); }

 private:
  FieldPath path_;
  bool from_root_;
};

class WholeDocument final : public Node {
 public:
  explicit WholeDocument(bool is_root) : is_root_(is_root) {}

  Value evaluate(Frame& frame) const override {
    const DocumentView document = is_root_ ? frame.root() : frame.current();
    if (!has_metadata(document)) return document;
    Builder visible;
    add_without_metadata(document, visible);
    return frame.keep_document(visible);
  }
  void add_needed_fields(NeededFields& needed) const override { needed.add_everything(); }

 private:
  bool is_root_;
};

// It fails only if evaluated, so that a definition can be checked where there is no time.
class AbsentClusterTime final : public Node {
 public:
  Value evaluate(Frame&) const override {
    fail(ErrorCode{51144}, "Builtin variable '$$CLUSTER_TIME' is not available");
  }
};

class BoundVariable final : public Node {
 public:
  BoundVariable(std::size_t distance, std::optional<FieldPath> path)
      : distance_(distance), path_(std::move(path)) {}

  Value evaluate(Frame& frame) const override {
    const Value value = frame.variable(distance_);
    return path_ ? follow(value, *path_, 0, frame) : value;
  }

 private:
  std::size_t distance_;
  std::optional<FieldPath> path_;
};

// Arrays and objects evaluate all their parts before building, so that the frame, which does not
// see builders, knows of all the memory in use while any part runs.
std::vector<Value> evaluate_all(const Call& call) {
  std::vector<Value> values(call.size());
  for (std::size_t index = 0; index < call.size(); ++index) values[index] = call.evaluate(index);
  return values;
}

Value build_array(const Call& call) { return call.frame.keep_values(evaluate_all(call)); }

// The arguments are names and values in turn.
Value build_object(const Call& call) {
  const std::vector<Value> parts = evaluate_all(call);
  Builder object;
  for (std::size_t index = 0; index < parts.size(); index += 2) {
    object.add(parts[index].as_string(), parts[index + 1]);
  }
  return call.frame.keep_document(object);
}

constexpr Operator kArray{"An array", build_array};
constexpr Operator kObject{"An object", build_object};

}  // namespace

NodePtr make_literal(Value value) { return std::make_unique<Literal>(value); }

NodePtr Parser::parse(Value spec) {
  if (spec.is_document()) return parse_object(spec.as_document());
  if (spec.is_array()) return parse_array(spec.as_document());
  if (spec.is_string() && spec.as_string().starts_with('$')) {
    return parse_reference(spec.as_string().substr(1));
  }
  return make_literal(spec);
}

NodePtr Parser::parse_with_variables(Value spec, const std::vector<std::string_view>& variables) {
  variables_.insert(variables_.end(), variables.begin(), variables.end());
  NodePtr node = parse(spec);
  variables_.resize(variables_.size() - variables.size());
  return node;
}

NodePtr Parser::parse_unfolded(Value spec) {
  const bool outer = std::exchange(folds_, false);
  NodePtr node = parse(spec);
  folds_ = outer;
  return node;
}

NodePtr Parser::fold(const Node& node) const {
  Arena arena;
  Frame frame({}, {}, arena, environment_.collator, environment_.cooperate_hook);
  return std::make_unique<Computed>(node.evaluate(frame), true);
}

NodePtr Parser::parse_reference(std::string_view text) {
  if (text.empty()) fail(ErrorCode{16872}, "'$' by itself is not a valid FieldPath");
  if (text.front() != '$') return parse_variable("CURRENT", text);
  const std::size_t dot = text.find('.');
  const std::string_view name = text.substr(0, dot).substr(1);
  require_readable_variable_name(name);
  if (dot == std::string_view::npos) return parse_variable(name, {});
  return parse_variable(name, dot + 1 == text.size() ? "." : text.substr(dot + 1));
}

NodePtr Parser::parse_variable(std::string_view name, std::string_view dotted) {
  std::optional<FieldPath> path;
  if (!dotted.empty()) path = parse_field_path(dotted);
  const auto bound = std::find(variables_.rbegin(), variables_.rend(), name);
  if (bound != variables_.rend()) {
    return std::make_unique<BoundVariable>(bound - variables_.rbegin(), std::move(path));
  }
  if (name == "CURRENT" || name == "ROOT") {
    if (path) return std::make_unique<Field>(std::move(*path), name == "ROOT");
    return std::make_unique<WholeDocument>(name == "ROOT");
  }
  if (name == "CLUSTER_TIME" && !environment_.cluster_time) {
    return std::make_unique<AbsentClusterTime>();
  }
  const Value value = outer_variable(name);
  Arena arena;
  Frame frame({}, {}, arena, nullptr, nullptr);
  return std::make_unique<Computed>(path ? follow(value, *path, 0, frame) : value, false);
}

Value Parser::outer_variable(std::string_view name) const {
  const std::vector<Variable>& variables = environment_.variables;
  for (auto variable = variables.rbegin(); variable != variables.rend(); ++variable) {
    if (variable->name == name) return variable->value;
  }
  if (name == "REMOVE") return {};
  if (name == "NOW") return environment_.now;
  if (name == "CLUSTER_TIME" && environment_.cluster_time) return *environment_.cluster_time;
  if (name == "USER_ROLES") {
    return Value::array(environment_.user_roles ? environment_.user_roles() : DocumentView());
  }
  if (name == "SEARCH_META") fail(ErrorCode{6347902}, "$$SEARCH_META needs a $search stage");
  fail(ErrorCode{17276}, "Use of undefined variable: {}", name);
}

NodePtr Parser::parse_array(DocumentView elements) {
  return make_call(kArray, parse_listed_arguments(kArray, Value::array(elements), *this), *this);
}

NodePtr Parser::parse_object(DocumentView fields) {
  if (fields.empty()) return make_literal(fields);
  if (const auto [name, spec] = fields.front(); name.starts_with('$')) {
    if (fields.count() > 1) {
      fail(ErrorCode{15983}, "An object that starts with the operator {} may have no other field",
           name);
    }
    return parse_operator(name, spec, *this);
  }
  Arguments parts;
  std::vector<std::string_view> names;
  for (const auto& [name, spec] : fields) {
    require_field_name(name);
    names.push_back(name);
    parts.push_back(make_literal(name));
    parts.push_back(parse(spec));
  }
  std::sort(names.begin(), names.end());
  if (const auto twice = std::adjacent_find(names.begin(), names.end()); twice != names.end()) {
    fail(ErrorCode{16406}, "The field '{}' appears twice in an object", *twice);
  }
  return make_call(kObject, std::move(parts), *this);
}

Expression::Expression(std::unique_ptr<const Node> root, const Environment& environment)
    : root_(std::move(root)),
      collator_(environment.collator),
      cooperate_hook_(environment.cooperate_hook) {}

Expression::Expression(Expression&&) noexcept = default;
Expression& Expression::operator=(Expression&&) noexcept = default;
Expression::~Expression() = default;

Expression Expression::parse(Value spec, const Environment& environment) {
  return {Parser(environment).parse(spec), environment};
}

Expression Expression::parse_grouped(Value spec, const Environment& environment) {
  Expression expression = parse(spec, environment);
  expression.is_grouping_ = true;
  return expression;
}

Value Expression::evaluate_within(DocumentView root, DocumentView current, Arena& arena) const {
  Frame frame(root, current, arena, collator_, cooperate_hook_, is_grouping_);
  return root_->evaluate(frame);
}

void Expression::add_needed_fields(NeededFields& needed) const { root_->add_needed_fields(needed); }
std::optional<Value> Expression::constant() const { return root_->constant(); }
std::optional<std::string_view> Expression::field_path() const { return root_->field_path(); }

}  // namespace ostraca::query
