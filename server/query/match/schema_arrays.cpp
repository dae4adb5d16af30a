#include "server/query/match/schema_keyword.h"

// $jsonSchema's keywords for arrays.
namespace ostraca::query {
namespace {

bool test_min_items(const SchemaRule& rule, Value array) {
  return array.as_document().count() >= rule.count;
}

bool test_max_items(const SchemaRule& rule, Value array) {
  return array.as_document().count() <= rule.count;
}

void explain_size(const SchemaRule& rule, Value array, Builder& out) {
  add_reason(rule, "array did not match specified length", array, out);
  out.add("numberOfItems", static_cast<int>(array.as_document().count()));
}

bool parse_unique(SchemaRule& rule, const SchemaSource&) {
  require_operand(rule, rule.operand.type() == Type::kBool, "a boolean");
  return rule.operand.as_bool();
}

Value first_duplicate(Value array) {
  std::unordered_set<std::string> seen;
  for (const Element& item : array.as_document()) {
    if (!seen.insert(schema_key(item.value)).second) return item.value;
  }
  return {};
}

bool test_unique(const SchemaRule&, Value array) { return first_duplicate(array).is_missing(); }

void explain_unique(const SchemaRule& rule, Value array, Builder& out) {
  add_reason(rule, "found a duplicate item", array, out);
  out.add("duplicatedValue", first_duplicate(array));
}

struct Item {
  int index = 0;
  Value value;
};

// The first item from position rule.count on that the rule's one schema, if any, does not match.
std::optional<Item> first_stray(const SchemaRule& rule, Value array) {
  std::size_t index = 0;
  for (const Element& item : array.as_document()) {
    if (index >= rule.count &&
        (rule.schemas.empty() || !rule.schemas.front().matches(item.value))) {
      return Item{static_cast<int>(index), item.value};
    }
    ++index;
  }
  return std::nullopt;
}

bool test_rest(const SchemaRule& rule, Value array) { return !first_stray(rule, array); }

void explain_stray(const SchemaRule& rule, std::string_view reason, Value array, Builder& out) {
  const Item stray = first_stray(rule, array).value_or(Item());
  rule.schemas.front().add_annotations(out);
  out.add("reason", reason).add("itemIndex", stray.index);
  rule.schemas.front().add_failures("details", stray.value, out);
}

// For an array of schemas: whether `visit` returns true for any item that does not match its own.
bool any_misplaced(const SchemaRule& rule, Value array,
                   FunctionRef<bool(const Schema&, Item)> visit) {
  DocumentView::Iterator item = array.as_document().begin();
  int index = 0;
  for (const Schema& schema : rule.schemas) {
    if (item == std::default_sentinel) break;
    if (!schema.matches(item->value) && visit(schema, {index, item->value})) return true;
    ++item;
    ++index;
  }
  return false;
}

bool parse_items(SchemaRule& rule, const SchemaSource& source) {
  if (!rule.operand.is_array()) {
    rule.schemas.push_back(source.parse(rule.operand));
    return true;
  }
  for (const Element& spec : rule.operand.as_document()) {
    rule.schemas.push_back(source.parse(spec.value));
  }
  return true;
}

bool test_items(const SchemaRule& rule, Value array) {
  if (!rule.operand.is_array()) return test_rest(rule, array);
  return !any_misplaced(rule, array, [](const Schema&, Item) { return true; });
}

void explain_items(const SchemaRule& rule, Value array, Builder& out) {
  if (!rule.operand.is_array()) {
    return explain_stray(rule, "At least one item did not match the sub-schema", array, out);
  }
  out.open_array("details");
  any_misplaced(rule, array, [&out](const Schema& schema, Item item) {
    out.push_document().add("itemIndex", std::int64_t{item.index});
    schema.add_failures("details", item.value, out);
    out.close();
    return false;
  });
  out.close();
}

// Only an array of schemas leaves items over.
bool parse_additional_items(SchemaRule& rule, const SchemaSource& source) {
  const Value items = source.siblings["items"];
  if (!parse_additional(rule, source) || !items.is_array()) return false;
  rule.count = items.as_document().count();
  return true;
}

void explain_additional_items(const SchemaRule& rule, Value array, Builder& out) {
  if (!rule.schemas.empty()) {
    return explain_stray(rule, "At least one additional item did not match the sub-schema", array,
                         out);
  }
  add_specified(rule, out).add("reason", "found additional items").open_array("additionalItems");
  std::size_t index = 0;
  for (const Element& item : array.as_document()) {
    if (index++ >= rule.count) out.push(item.value);
  }
  out.close();
}

constexpr SchemaKeyword kKeywords[] = {
    {"minItems", Type::kArray, parse_count, test_min_items, explain_size},
    {"maxItems", Type::kArray, parse_count, test_max_items, explain_size},
    {"uniqueItems", Type::kArray, parse_unique, test_unique, explain_unique},
    {"items", Type::kArray, parse_items, test_items, explain_items},
    {"additionalItems", Type::kArray, parse_additional_items, test_rest, explain_additional_items},
};

}  // namespace

std::span<const SchemaKeyword> array_keywords() { return kKeywords; }

}  // namespace ostraca::query
