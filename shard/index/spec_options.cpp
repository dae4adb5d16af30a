#include "shard/index/spec_options.h"

#include <algorithm>

#include "proto/error.h"
#include "proto/fields.h"
#include "proto/json.h"
#include "server/query/collation.h"
#include "server/query/environment.h"
#include "server/query/field_path.h"
#include "server/query/match/filter.h"

namespace ostraca::shard {
namespace {

constexpr int kIndexVersion = 2;
constexpr int kMaxFilterDepth = 4;
constexpr ErrorCode kClusteredIsFalse{6492800};

constexpr std::string_view kOptionsOfIdIndex[] = {"key", "name",      "v",
                                                  "ns",  "collation", "clustered"};
constexpr std::string_view kPartialOperators[] = {
    "$eq", "$gt", "$gte", "$lt", "$lte", "$in", "$all", "$type", "$geoWithin", "$geoIntersects"};

// Each of these checks an option, and returns what is stored of it.

Value as_given(const Element& option) { return option.value; }
Value dropped(const Element& /*option*/) { return {}; }

template <Type kType>
Value typed(const Element& option) {
  if (option.value.type() == kType) return option.value;
  fail(ErrorCode::kTypeMismatch, "the index option '{}' must be of type {}, not {}", option.name,
       type_name(kType), type_name(option.value.type()));
}

Value number(const Element& option) {
  if (option.value.is_number()) return option.value;
  fail(ErrorCode::kTypeMismatch, "the index option '{}' must be a number", option.name);
}

Value flag(const Element& option) {
  return option.value.is_number() ? Value(option.value.truthy()) : typed<Type::kBool>(option);
}

Value flag_if_set(const Element& option) { return flag(option).as_bool() ? Value(true) : Value(); }
Value bool_if_set(const Element& option) {
  return flag_if_set({option.name, typed<Type::kBool>(option)});
}

Value obsolete_flag(const Element& option) {
  flag(option);
  return {};
}

// Old dumps have version 1, which differs only in how MongoDB stores the keys.
Value version(const Element& option) {
  const std::optional<std::int64_t> whole = number(option).to_exact_long();
  if (!whole || Value::narrowest(*whole).type() != Type::kInt) {
    fail(ErrorCode::kBadValue, "an index's version must be a 32-bit integer");
  }
  if (*whole == 1 || *whole == kIndexVersion) return Value::narrowest(*whole);
  fail(ErrorCode::kCannotCreateIndex, "cannot create an index with v={}", *whole);
}

Value seconds(const Element& option) {
  const Value value = option.value;
  if (!value.is_number() || value.is_nan() || value.to_long() < 0 || value.to_long() > INT32_MAX) {
    fail(ErrorCode::kCannotCreateIndex, "expireAfterSeconds must be a number from 0 to {}, not {}",
         INT32_MAX, describe(value));
  }
  return Value::narrowest(value.to_long());
}

Value collation(const Element& option) {
  const DocumentView given = typed<Type::kDocument>(option).as_document();
  if (given.empty()) fail(ErrorCode::kBadValue, "an index's collation cannot be empty");
  return query::collation_spec(query::parse_collation(given));
}

// It only tunes MongoDB's storage, so it is kept for the tools that copy definitions.
Value storage_engine(const Element& option) {
  if (!option.value.is_document()) {
    fail(ErrorCode::kCannotCreateIndex, "the index option 'storageEngine' must be an object");
  }
  for (const auto& [engine, settings] : option.value.as_document()) {
    if (!settings.is_document()) fail(ErrorCode::kBadValue, "'{}' must be an object", engine);
    if (engine != "wiredTiger")
      fail(ErrorCode::kInvalidOptions, "'{}' is no storage engine", engine);
  }
  return option.value;
}

// The index's kind looks closer at these two types.
Value weights(const Element& option) {
  return option.value.is_string() || option.value.is_array() ? option.value
                                                             : typed<Type::kDocument>(option);
}

Value clustered(const Element& option) {
  if (!flag(option).as_bool())
    fail(kClusteredIsFalse, "the index option clustered cannot be false");
  return true;
}

[[noreturn]] void refuse_in_filter(ErrorCode code, std::string_view name) {
  fail(code, "the filter of a partial index cannot use {} in this way", name);
}

bool is_operator_list(Value condition) {
  if (!condition.is_document()) return false;
  const std::string_view first = condition.as_document().front().name;
  return first.starts_with('$') && !query::is_reference_field(first);
}

void check_partial_condition(Value condition) {
  if (condition.type() == Type::kRegex) refuse_in_filter(ErrorCode::kCannotCreateIndex, "$regex");
  if (!is_operator_list(condition)) return;
  for (const auto& [name, operand] : condition.as_document()) {
    if (std::ranges::count(kPartialOperators, name) != 0) continue;
    if (name != "$exists" || !operand.truthy())
      refuse_in_filter(ErrorCode::kCannotCreateIndex, name);
  }
}

// The filter has been parsed, so it is well formed.
void check_partial_clauses(DocumentView filter, int depth) {
  if (filter.count() > 1) ++depth;
  if (depth > kMaxFilterDepth) {
    fail(ErrorCode::kCannotCreateIndex, "the filter of a partial index is at most {} levels deep",
         kMaxFilterDepth);
  }
  for (const auto& [name, value] : filter) {
    if (name == "$and" || name == "$or") {
      for (const Element& clause : value.as_document()) {
        check_partial_clauses(clause.value.as_document(), depth + 1);
      }
    } else if (name == "$expr" || name == "$jsonSchema") {
      refuse_in_filter(ErrorCode::kQueryFeatureNotAllowed, name);
    } else if (!name.starts_with('$')) {
      check_partial_condition(value);
    } else if (name != "$comment") {
      refuse_in_filter(ErrorCode::kCannotCreateIndex, name);
    }
  }
}

Value partial_filter(const Element& option) {
  const DocumentView filter = typed<Type::kDocument>(option).as_document();
  for (const std::string_view name : {"$text", "$where"}) {
    if (filter.has(name)) refuse_in_filter(ErrorCode::kBadValue, name);
  }
  query::parse_filter(filter, {});
  check_partial_clauses(filter, 1);
  return filter;
}

struct Option {
  std::string_view name;
  Value (*stored)(const Element& option);
  // Two requests that differ in it conflict, although it is no part of an index's signature.
  bool must_agree = false;
};

// In the order of listIndexes.
constexpr Option kOptions[] = {
    {"v", version},
    {"key", as_given},
    {"name", as_given},
    {"ns", dropped},
    {"background", flag},
    {"unique", flag_if_set},
    {"hidden", bool_if_set, true},
    {"partialFilterExpression", partial_filter},
    {"sparse", flag},
    {"expireAfterSeconds", seconds, true},
    {"storageEngine", storage_engine, true},
    {"weights", weights, true},
    {"default_language", typed<Type::kString>, true},
    {"language_override", typed<Type::kString>, true},
    {"textIndexVersion", number},
    {"2dsphereIndexVersion", number},
    {"bits", number, true},
    {"min", number, true},
    {"max", number, true},
    {"bucketSize", number, true},
    {"collation", collation},
    {"wildcardProjection", typed<Type::kDocument>},
    {"coarsestIndexedLevel", number, true},
    {"finestIndexedLevel", number, true},
    {"dropDups", obsolete_flag},
    {"prepareUnique", flag_if_set, true},
    {"clustered", clustered},
};

}  // namespace

void check_option_names(DocumentView spec, bool of_id_index, bool ignore_unknown) {
  for (const Element& given : spec) {
    const bool known = std::ranges::count(kOptions, given.name, &Option::name) != 0;
    const bool allowed = !of_id_index || (given.name == "unique" && spec.has("clustered")) ||
                         std::ranges::count(kOptionsOfIdIndex, given.name) != 0;
    if (known ? allowed : ignore_unknown) continue;
    fail(ErrorCode::kInvalidIndexSpecificationOption,
         "The field '{}' is not valid for an {}index specification", given.name,
         of_id_index ? "_id " : "");
  }
}

Document normalize_options(DocumentView spec) {
  return with_option(spec, "v", spec.has("v") ? spec["v"] : Value(kIndexVersion));
}

Document with_option(DocumentView spec, std::string_view name, Value value) {
  Builder normal;
  for (const Option& option : kOptions) {
    const Value given = option.name == name ? value : spec[option.name];
    if (!given.is_missing()) normal.add(option.name, option.stored({option.name, given}));
  }
  return normal.finish();
}

bool same_other_options(DocumentView left, DocumentView right) {
  return std::ranges::all_of(kOptions, [&](const Option& option) {
    return !option.must_agree || equal(left[option.name], right[option.name]);
  });
}

}  // namespace ostraca::shard
