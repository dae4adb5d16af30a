#pragma once

#include <memory>
#include <optional>
#include <string_view>

#include "proto/arena.h"
#include "server/query/environment.h"
#include "server/query/needed_fields.h"

namespace ostraca::query {

class Node;

// The most memory that evaluating one expression on one document may take.
inline constexpr std::size_t kMaxEvaluationBytes = std::size_t{200} << 20;

// An aggregation expression. Immutable, and usable from several threads. It refers to the bytes it
// was parsed from and to the collator, but not to the Environment: variables are now constants.
class Expression {
 public:
  static Expression parse(Value spec, const Environment& environment);
  // For a key or an accumulator of $group, where MongoDB gives some errors other codes.
  static Expression parse_grouped(Value spec, const Environment& environment);

  Expression(Expression&&) noexcept;
  Expression& operator=(Expression&&) noexcept;
  ~Expression();

  // The result may be missing. It refers to the document, the arena or this expression.
  Value evaluate(DocumentView document, Arena& arena) const {
    return evaluate_within(document, document, arena);
  }
  // The same, with a $$CURRENT that is not $$ROOT.
  Value evaluate_within(DocumentView root, DocumentView current, Arena& arena) const;

  void add_needed_fields(NeededFields& needed) const;
  // The value, if it is the same for every document.
  std::optional<Value> constant() const;
  // "a.b", if the whole expression is "$a.b".
  std::optional<std::string_view> field_path() const;

 private:
  Expression(std::unique_ptr<const Node> root, const Environment& environment);

  std::unique_ptr<const Node> root_;
  const Collator* collator_;
  CooperateHook cooperate_hook_;
  bool is_grouping_ = false;
};

}  // namespace ostraca::query
