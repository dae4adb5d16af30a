#pragma once

#include <optional>
#include <span>
#include <string>
#include <unordered_set>

#include "server/query/match/predicate.h"
#include "server/query/match/schema.h"

// What the families of $jsonSchema's keywords are made of.
namespace ostraca::query {

struct SchemaKeyword;

// The schema that a keyword stands in.
struct SchemaSource {
  DocumentView siblings;
  CooperateHook cooperate;
  bool can_apply;  // Whether any subject can have the keyword's type.

  Schema parse(Value spec) const { return {spec, cooperate}; }
};

// One keyword of one schema. Each keyword fills the members that it needs.
struct SchemaRule {
  const SchemaKeyword* keyword = nullptr;
  Value operand;

  std::vector<Schema> schemas;
  std::vector<FieldPath> paths;
  std::vector<Pattern> patterns;
  std::unordered_set<std::string> keys;
  std::vector<SchemaRule> parts;
  TypeSet types;
  std::size_t count = 0;
  bool exclusive = false;
};

struct SchemaKeyword {
  std::string_view name;
  // Values of other types pass. kMissing stands for every type, and kDouble for the numbers.
  Type subject;
  // Checks rule.operand. False if there is nothing to test.
  bool (*parse)(SchemaRule& rule, const SchemaSource& source);
  bool (*test)(const SchemaRule& rule, Value value) = nullptr;
  // Adds what follows operatorName in errInfo, for a value that failed the test.
  void (*explain)(const SchemaRule& rule, Value value, Builder& out) = nullptr;
};

// Each is in the order of errInfo.
std::span<const SchemaKeyword> scalar_keywords();
std::span<const SchemaKeyword> array_keywords();
std::span<const SchemaKeyword> object_keywords();
std::span<const SchemaKeyword> general_keywords();

// Each throws Error(TypeMismatch) for an operand of another type.
void require_operand(const SchemaRule& rule, bool has_type, std::string_view expected);
DocumentView array_operand(const SchemaRule& rule);
DocumentView document_operand(const SchemaRule& rule);

bool parse_count(SchemaRule& rule, const SchemaSource& source);
// For a boolean or a schema that the leftovers must match. For false, `schemas` stays empty.
bool parse_additional(SchemaRule& rule, const SchemaSource& source);

// Equal for values that a schema takes as equal: the order of fields does not count.
std::string schema_key(Value value);

Builder& add_specified(const SchemaRule& rule, Builder& out);
// The usual explanation: the keyword as written, the reason and the value.
Builder& add_reason(const SchemaRule& rule, std::string_view reason, Value value, Builder& out);

}  // namespace ostraca::query
