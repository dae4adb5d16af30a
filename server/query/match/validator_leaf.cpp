#include "server/query/match/validator_leaf.h"

#include <algorithm>
#include <set>

#include "proto/error.h"
#include "server/query/expression/expression.h"
#include "server/query/match/parser.h"
#include "server/query/match/schema.h"

// The reasons are MongoDB's phrases: they are data in errInfo, which applications compare.
namespace ostraca::query {
namespace {

constexpr std::size_t kMaxConsideredValues = 10;
constexpr std::string_view kAlwaysFalse = "expression always evaluates to false";

constexpr std::string_view kArrays[] = {"array"};
constexpr std::string_view kNumbers[] = {"decimal", "double", "int", "long"};
constexpr std::string_view kBitFields[] = {"binData", "decimal", "double", "int", "long"};
constexpr std::string_view kTexts[] = {"regex", "string", "symbol"};

struct Wording {
  std::string_view name;
  std::string_view if_failed;
  std::string_view if_matched;
  std::span<const std::string_view> expected_types;  // Empty if it takes any.
  LeafArray arrays = LeafArray::kElements;
};

constexpr Wording kComparison{{}, "comparison failed", "comparison succeeded"};
constexpr std::string_view kBitsFailed = "bitwise operator failed to match";
constexpr std::string_view kBitsMatched = "bitwise operator matched successfully";
constexpr std::string_view kNotWithin =
    "none of the considered geometries were contained within the expression’s geometry";
constexpr std::string_view kWithin =
    "at least one of considered geometries was contained within the expression’s geometry";

constexpr Wording kWordings[] = {
    {"$ne", kComparison.if_matched, kComparison.if_failed},
    {"$in", "no matching value found in array", "matching value found in array"},
    {"$nin", "matching value found in array", "no matching value found in array"},
    {"$type", "type did not match", "type did match"},
    {"$regex", "regular expression did not match", "regular expression did match", kTexts},
    {"$mod", "$mod did not evaluate to expected remainder",
     "$mod did evaluate to expected remainder", kNumbers},
    {"$size", "array length was not equal to given size", "array length was equal to given size",
     kArrays, LeafArray::kWhole},
    {"$all",
     "array did not contain all specified values",
     "array did contain all specified values",
     {},
     LeafArray::kWhole},
    {"$elemMatch", "array did not satisfy the child predicate",
     "array did satisfy the child predicate", kArrays, LeafArray::kWhole},
    {"$bitsAllSet", kBitsFailed, kBitsMatched, kBitFields},
    {"$bitsAllClear", kBitsFailed, kBitsMatched, kBitFields},
    {"$bitsAnySet", kBitsFailed, kBitsMatched, kBitFields},
    {"$bitsAnyClear", kBitsFailed, kBitsMatched, kBitFields},
    {"$geoWithin", kNotWithin, kWithin},
    {"$within", kNotWithin, kWithin},
    {"$geoIntersects", "none of the considered geometries intersected the expression’s geometry",
     "at least one of considered geometries intersected the expression’s geometry"},
};

const Wording& wording_of(std::string_view name) {
  const auto* found = std::ranges::find(kWordings, name, &Wording::name);
  return found == std::end(kWordings) ? kComparison : *found;
}

// Adds one value as `name`, and any other number as an array with the plural name.
template <class Values>
void add_one_or_many(std::string_view name, const Values& values, Builder& out) {
  if (values.size() == 1) {
    out.add(name, *values.begin());
    return;
  }
  out.open_array(fmt::format("{}s", name));
  for (const auto& value : values) out.push(value);
  out.close();
}

// What an operator saw at its path.
struct Considered {
  Considered(const FieldPath& path, LeafArray arrays, DocumentView document) {
    path.any_value(document, LeafArray::kWhole, [&](Value value, int) {
      if (value.is_missing()) return false;
      found = true;
      if (!value.is_array() || arrays == LeafArray::kWhole) return add(value);
      for (const Element& element : value.as_document()) add(element.value);
      return false;
    });
  }

  bool add(Value value) {
    types.insert(type_name(value.type()));
    truncated = values.size() == kMaxConsideredValues;
    if (!truncated) values.push_back(value);
    return false;
  }

  bool has_any_type(std::span<const std::string_view> wanted) const {
    return std::ranges::any_of(wanted,
                               [this](std::string_view type) { return types.contains(type); });
  }

  bool found = false;
  bool truncated = false;
  std::vector<Value> values;
  std::set<std::string_view> types;
};

// An error about the operation or the node rather than the document.
bool is_interruption(ErrorCode code) {
  return code == ErrorCode::kMaxTimeMSExpired || code == ErrorCode::kInterrupted ||
         code == ErrorCode::kClientDisconnect || code == ErrorCode::kCallbackCanceled ||
         is_retryable(code);
}

}  // namespace

std::optional<bool> try_match(const Filter& filter, DocumentView document) {
  try {
    return filter.matches(document);
  } catch (const Error& error) {
    if (is_interruption(error.code())) throw;
    return std::nullopt;
  }
}

ValidatorLeaf::ValidatorLeaf(std::string_view name, Document spec, const Environment& environment)
    : name_(name),
      spec_(std::move(spec)),
      filter_(parse_predicate(spec_, environment, FilterPlace::kValidator)) {}

std::optional<bool> ValidatorLeaf::test(DocumentView document) const {
  return try_match(filter_, document);
}

void ValidatorLeaf::explain(DocumentView document, bool matched, Builder& out) const {
  out.add("operatorName", name_);
  if (name_ == "$jsonSchema") return explain_schema(document, matched, out);
  out.add("specifiedAs", spec_);
  if (filter_.empty() || filter_.root()->is_always_false()) {
    // An empty $in is explained as any other.
    if (name_ != "$in" && name_ != "$nin") {
      out.add("reason", matched ? "expression always evaluates to true" : kAlwaysFalse);
      return;
    }
  }
  const bool has_path = spec_.view().front().name != name_;
  has_path ? explain_path(document, matched, out) : explain_expression(document, matched, out);
}

void ValidatorLeaf::explain_path(DocumentView document, bool matched, Builder& out) const {
  const Wording& wording = wording_of(name_);
  const Considered seen(FieldPath(spec_.view().front().name), wording.arrays, document);
  if (name_ == "$exists") {
    out.add("reason", seen.found ? "path does exist" : "path does not exist");
    return;
  }
  if (!seen.found) {
    out.add("reason", "field was missing");
    return;
  }
  if (wording.expected_types.empty() || seen.has_any_type(wording.expected_types)) {
    out.add("reason", matched ? wording.if_matched : wording.if_failed);
  } else {
    add_one_or_many("consideredType", seen.types, out.add("reason", "type did not match"));
    add_one_or_many("expectedType", wording.expected_types, out);
  }
  add_one_or_many("consideredValue", seen.values, out);
  if (seen.truncated) out.add("consideredValuesTruncated", true);
  if (name_ == "$type") add_one_or_many("consideredType", seen.types, out);
}

void ValidatorLeaf::explain_expression(DocumentView document, bool matched, Builder& out) const {
  const auto* expression =
      std::get_if<std::shared_ptr<const Expression>>(&filter_.root()->prepared);
  try {
    Arena arena;
    const Value result = expression != nullptr ? (*expression)->evaluate(document, arena) : matched;
    out.add("reason", matched ? "expression did match" : "expression did not match");
    out.add("expressionResult", result);
  } catch (const Error& error) {
    if (is_interruption(error.code())) throw;
    out.add("reason", "failed to evaluate aggregation expression").open_document("details");
    error.append_to(out);
    out.close();
  }
}

void ValidatorLeaf::explain_schema(DocumentView document, bool matched, Builder& out) const {
  const Schema& schema = *std::get<std::shared_ptr<const Schema>>(filter_.root()->prepared);
  if (matched) {
    out.add("reason", "schema matched");
  } else if (!schema.admits(Type::kDocument)) {
    out.add("specifiedAs", spec_).add("reason", kAlwaysFalse);
  } else {
    schema.add_annotations(out);
    schema.add_failures("schemaRulesNotSatisfied", document, out);
  }
}

}  // namespace ostraca::query
