#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "server/query/expression/expression.h"
#include "server/query/field_path.h"

namespace ostraca::query {

// Evaluates several expressions on each document. Those that are plain field paths share one walk
// through it. For one thread at a time; the expressions must outlive it.
class ExpressionList {
 public:
  void add(const Expression& expression);
  // A value for each expression, until the next call.
  std::span<const Value> evaluate(DocumentView document, Arena& arena);

 private:
  static constexpr std::size_t kComputed = ~std::size_t{0};

  struct Item {
    std::size_t place;  // In values_.
    const Expression* expression;
    std::size_t field = kComputed;  // The first component of the path, in fields_.
    FieldPath path;
  };

  void find_fields(DocumentView document);

  std::vector<Item> items_;  // Those that are not constant.
  std::vector<Element> fields_;
  std::vector<Value> values_;
};

}  // namespace ostraca::query
