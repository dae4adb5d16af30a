#pragma once

#include <memory>
#include <optional>
#include <string_view>
#include <vector>

#include "server/query/expression/frame.h"
#include "server/query/needed_fields.h"

namespace ostraca::query {

// A part of a parsed expression. Immutable.
class Node {
 public:
  virtual ~Node() = default;
  virtual Value evaluate(Frame& frame) const = 0;
  virtual void add_needed_fields(NeededFields& /*needed*/) const {}
  virtual std::optional<Value> constant() const { return std::nullopt; }
  // A constant that was written as one. A variable is not folded into the operators around it,
  // since that would raise errors in branches that its value never takes.
  virtual bool is_literal() const { return false; }
  virtual std::optional<std::string_view> field_path() const { return std::nullopt; }
};

using NodePtr = std::unique_ptr<const Node>;

NodePtr make_literal(Value value);  // Refers to the value's bytes.

class Parser {
 public:
  explicit Parser(const Environment& environment) : environment_(environment) {}

  const Environment& environment() const { return environment_; }

  NodePtr parse(Value spec);
  // Null for a missing spec.
  NodePtr parse_optional(Value spec) { return spec.is_missing() ? nullptr : parse(spec); }
  // Evaluation must make one Binding for each of the variables, in this order.
  NodePtr parse_with_variables(Value spec, const std::vector<std::string_view>& variables);
  // Leaves operators over literals to be evaluated, and to fail, only when they are reached.
  NodePtr parse_unfolded(Value spec);
  bool folds() const { return folds_; }
  // The value of a node that reads no document and no variable.
  NodePtr fold(const Node& node) const;

 private:
  NodePtr parse_reference(std::string_view text);
  NodePtr parse_variable(std::string_view name, std::string_view path);
  NodePtr parse_array(DocumentView elements);
  NodePtr parse_object(DocumentView fields);
  Value outer_variable(std::string_view name) const;

  const Environment& environment_;
  std::vector<std::string_view> variables_;  // Those in scope, innermost last.
  bool folds_ = true;
};

}  // namespace ostraca::query
