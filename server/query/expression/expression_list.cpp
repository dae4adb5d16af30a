#include "server/query/expression/expression_list.h"

#include <algorithm>

namespace ostraca::query {
namespace {

// Each field of a document is compared with all the names, so their number is bounded.
constexpr std::size_t kMaxSharedFields = 16;

// Whether the name at `at`, which ends in a NUL, is this one.
bool is_named(const char* at, std::string_view name) {
  for (const char letter : name) {
    if (*at++ != letter) return false;
  }
  return *at == '\0';
}

}  // namespace

void ExpressionList::add(const Expression& expression) {
  const std::optional<Value> constant = expression.constant();
  values_.push_back(constant.value_or(Value()));
  if (constant) return;
  Item& item = items_.emplace_back(Item{values_.size() - 1, &expression});
  const std::optional<std::string_view> dotted = expression.field_path();
  if (!dotted || fields_.size() == kMaxSharedFields) return;
  item.path = FieldPath(*dotted);
  const std::string_view name = dotted->substr(0, item.path.front().size());
  const auto known = std::ranges::find(fields_, name, &Element::name);
  item.field = static_cast<std::size_t>(known - fields_.begin());
  if (known == fields_.end()) fields_.push_back({name, {}});
}

void ExpressionList::find_fields(DocumentView document) {
  for (Element& field : fields_) field.value = {};
  std::size_t unfound = fields_.size();
  for (const char* at = document.data() + sizeof(std::uint32_t); unfound > 0 && *at != '\0';) {
    const auto type = static_cast<Type>(*at++);
    const auto wanted = std::ranges::find_if(fields_, [at](const Element& field) {
      return is_named(at, field.name) && field.value.is_missing();
    });
    if (wanted == fields_.end()) {
      while (*at != '\0') ++at;
      at = Value::skip(type, at + 1);
    } else {
      at += wanted->name.size() + 1;
      wanted->value = Value::read(type, at);
      --unfound;
    }
  }
}

std::span<const Value> ExpressionList::evaluate(DocumentView document, Arena& arena) {
  find_fields(document);
  for (const Item& item : items_) {
    if (item.field != kComputed) {
      Value value = fields_[item.field].value;
      std::size_t depth = 1;
      for (; depth < item.path.size() && value.is_document(); ++depth) {
        value = value.as_document()[item.path[depth]];
      }
      if (depth == item.path.size()) {
        values_[item.place] = value;
        continue;
      }
    }
    values_[item.place] = item.expression->evaluate(document, arena);
  }
  return values_;
}

}  // namespace ostraca::query
