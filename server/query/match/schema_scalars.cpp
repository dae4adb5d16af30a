#include "proto/decimal.h"
#include "proto/error.h"
#include "server/query/decimal_math.h"
#include "server/query/expression/utf8.h"
#include "server/query/match/operands.h"
#include "server/query/match/schema_keyword.h"

// $jsonSchema's keywords for strings and numbers.
namespace ostraca::query {
namespace {

bool parse_regex(SchemaRule& rule, const SchemaSource& source) {
  require_operand(rule, rule.operand.is_string(), "a string");
  if (source.can_apply) rule.patterns.push_back(parse_pattern({rule.operand.as_string(), {}}));
  return true;
}

bool test_regex(const SchemaRule& rule, Value value) {
  return rule.patterns.front().compiled.matches(value.as_string());
}

void explain_regex(const SchemaRule& rule, Value value, Builder& out) {
  add_reason(rule, "regular expression did not match", value, out);
}

bool test_max_length(const SchemaRule& rule, Value value) {
  return utf8::length(value.as_string()) <= rule.count;
}

bool test_min_length(const SchemaRule& rule, Value value) {
  return utf8::length(value.as_string()) >= rule.count;
}

void explain_length(const SchemaRule& rule, Value value, Builder& out) {
  add_reason(rule, "specified string length was not satisfied", value, out);
}

bool parse_multiple(SchemaRule& rule, const SchemaSource&) {
  require_operand(rule, rule.operand.is_number(), "a number");
  if (!rule.operand.is_nan() && compare(rule.operand, 0) <= 0) {
    fail(ErrorCode::kFailedToParse, "The $jsonSchema keyword 'multipleOf' must be positive");
  }
  return true;
}

// In decimal, so that 0.3 is a multiple of 0.1.
bool test_multiple(const SchemaRule& rule, Value value) {
  if (value.is_integer() && rule.operand.is_integer()) {
    return value.as_long() % rule.operand.as_long() == 0;
  }
  return decimal::is_zero(decimal_math::fmod(value.to_decimal(), rule.operand.to_decimal()));
}

void explain_multiple(const SchemaRule& rule, Value value, Builder& out) {
  add_reason(rule, "considered value is not a multiple of the specified value", value, out);
}

struct Bound {
  std::string_view name;
  std::string_view exclusive_name;
  int sign;  // Of a value that lies within it, compared with it.
};

constexpr Bound kMaximum{"maximum", "exclusiveMaximum", -1};
constexpr Bound kMinimum{"minimum", "exclusiveMinimum", 1};

template <const Bound& kBound>
bool parse_bound(SchemaRule& rule, const SchemaSource& source) {
  require_operand(rule, rule.operand.is_number(), "a number");
  rule.exclusive = source.siblings[kBound.exclusive_name].truthy();
  return true;
}

template <const Bound& kBound>
bool parse_exclusive(SchemaRule& rule, const SchemaSource& source) {
  if (!source.siblings.has(kBound.name)) {
    fail(ErrorCode::kFailedToParse, "The $jsonSchema keyword '{}' needs '{}'", rule.keyword->name,
         kBound.name);
  }
  require_operand(rule, rule.operand.type() == Type::kBool, "a boolean");
  return false;
}

template <const Bound& kBound>
bool test_bound(const SchemaRule& rule, Value value) {
  if (value.is_nan() != rule.operand.is_nan()) return false;
  const int order = compare(value, rule.operand);
  return order == 0 ? !rule.exclusive : (order > 0) == (kBound.sign > 0);
}

template <const Bound& kBound>
void explain_bound(const SchemaRule& rule, Value value, Builder& out) {
  out.open_document("specifiedAs").add(kBound.name, rule.operand);
  if (rule.exclusive) out.add(kBound.exclusive_name, true);
  out.close().add("reason", "comparison failed").add("consideredValue", value);
}

constexpr SchemaKeyword kKeywords[] = {
    {"pattern", Type::kString, parse_regex, test_regex, explain_regex},
    {"maxLength", Type::kString, parse_count, test_max_length, explain_length},
    {"minLength", Type::kString, parse_count, test_min_length, explain_length},
    {"multipleOf", Type::kDouble, parse_multiple, test_multiple, explain_multiple},
    {kMaximum.name, Type::kDouble, parse_bound<kMaximum>, test_bound<kMaximum>,
     explain_bound<kMaximum>},
    {kMaximum.exclusive_name, Type::kDouble, parse_exclusive<kMaximum>},
    {kMinimum.name, Type::kDouble, parse_bound<kMinimum>, test_bound<kMinimum>,
     explain_bound<kMinimum>},
    {kMinimum.exclusive_name, Type::kDouble, parse_exclusive<kMinimum>},
};

}  // namespace

std::span<const SchemaKeyword> scalar_keywords() { return kKeywords; }

}  // namespace ostraca::query
