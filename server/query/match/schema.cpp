#include "server/query/match/schema.h"

#include <algorithm>

#include "proto/error.h"
#include "proto/key.h"
#include "server/query/match/schema_keyword.h"
#include "server/query/needed_fields.h"
#include "server/query/stable_sort.h"

namespace ostraca::query {
namespace {

const std::vector<const SchemaKeyword*>& all_keywords() {
  static const auto keywords = [] {
    std::vector<const SchemaKeyword*> rows;
    for (const auto family :
         {scalar_keywords(), array_keywords(), object_keywords(), general_keywords()}) {
      for (const SchemaKeyword& row : family) rows.push_back(&row);
    }
    return rows;
  }();
  return keywords;
}

// A rule for each of the spec's fields, yet to be parsed, in the order of the keywords.
std::vector<SchemaRule> find_keywords(DocumentView spec) {
  std::vector<SchemaRule> rules;
  for (const Element& field : spec) {
    if (std::ranges::count(all_keywords(), field.name, &SchemaKeyword::name) == 0) {
      fail(ErrorCode::kFailedToParse, "$jsonSchema has no keyword '{}'", field.name);
    }
  }
  for (const SchemaKeyword* keyword : all_keywords()) {
    if (spec.has(keyword->name)) rules.push_back({keyword, spec[keyword->name]});
  }
  if (rules.size() != spec.count()) {
    fail(ErrorCode::kFailedToParse, "A keyword of $jsonSchema is repeated");
  }
  return rules;
}

bool applies(const SchemaKeyword& keyword, Type type) {
  return keyword.subject == Type::kMissing || type == keyword.subject ||
         (keyword.subject == Type::kDouble && type_rank(type) == type_rank(Type::kDouble));
}

bool passes(const SchemaRule& rule, Value value) {
  return !applies(*rule.keyword, value.type()) || rule.keyword->test(rule, value);
}

// The rule of `type` or `bsonType` is the last.
const TypeSet* stated_types(const std::vector<SchemaRule>& rules) {
  return rules.empty() || rules.back().types.none() ? nullptr : &rules.back().types;
}

// Where a schema wants one type, the keywords for other types have nothing useful to say.
bool is_beside_the_point(const SchemaKeyword& keyword, const std::vector<SchemaRule>& rules) {
  const TypeSet* types = stated_types(rules);
  if (types == nullptr || rules.back().keys.size() != 1) return false;
  for (std::size_t type = 0; type < types->size(); ++type) {
    if ((*types)[type] && applies(keyword, static_cast<Type>(type))) return false;
  }
  return true;
}

// Whether the keyword looks at no more than a value's type.
bool is_shallow(const Element& keyword) {
  constexpr std::string_view kShallow[] = {"bsonType", "description", "title", "type"};
  return std::ranges::count(kShallow, keyword.name) != 0;
}

// Of an array, one element is as good as any for a test of its type or its presence.
void add_property(std::string_view name, DocumentView schema, NeededFields& needed) {
  if (name.empty() || name.find('.') != std::string_view::npos) return needed.add_everything();
  for (const Element& keyword : schema) {
    if (!is_shallow(keyword)) return needed.add(name);
  }
  needed.add_elements(name, {0, 1});
}

void append_schema_key(std::string& key, Value value) {
  if (!value.is_document() && !value.is_array()) {
    key += '=';
    return append_key(key, value);
  }
  std::vector<Element> elements;
  for (const Element& element : value.as_document()) elements.push_back(element);
  if (value.is_document()) {
    stable_sort_by(elements, [](const Element& left, const Element& right) {
      return left.name <=> right.name;
    });
  }
  key += value.is_document() ? '{' : '[';
  for (const auto& [name, inner] : elements) {
    if (value.is_document()) key.append(",").append(name).push_back('\0');
    append_schema_key(key, inner);
  }
  key += ')';
}

}  // namespace

Schema::Schema(Value spec, CooperateHook cooperate, Type possible) : cooperate_(cooperate) {
  if (!spec.is_document()) {
    fail(ErrorCode::kTypeMismatch, "A schema must be an object, not {}", type_name(spec.type()));
  }
  spec_ = spec.as_document();
  for (SchemaRule& rule : find_keywords(spec_)) {
    const bool can_apply = possible == Type::kMissing || applies(*rule.keyword, possible);
    if (rule.keyword->parse(rule, {spec_, cooperate, can_apply}) && can_apply) {
      rules_.push_back(std::move(rule));
    }
  }
}

Schema::Schema(Schema&&) noexcept = default;
Schema& Schema::operator=(Schema&&) noexcept = default;
Schema::~Schema() = default;

bool Schema::matches(Value value) const {
  if (cooperate_ != nullptr && (value.is_document() || value.is_array())) cooperate_();
  return std::ranges::all_of(rules_,
                             [value](const SchemaRule& rule) { return passes(rule, value); });
}

bool Schema::admits(Type type) const {
  const TypeSet* types = stated_types(rules_);
  return types == nullptr || (*types)[static_cast<std::size_t>(type)];
}

void Schema::add_needed_fields(NeededFields& needed) const {
  for (const Element& keyword : spec_) {
    if (is_shallow(keyword)) continue;
    const bool lists_names = keyword.name == "required";
    if (!lists_names && keyword.name != "properties") return needed.add_everything();
    for (const auto& [name, value] : keyword.value.as_document()) {
      if (lists_names) {
        add_property(value.as_string(), {}, needed);
      } else {
        add_property(name, value.as_document(), needed);
      }
    }
  }
}

void Schema::add_annotations(Builder& out) const {
  out.add("title", spec_["title"]).add("description", spec_["description"]);
}

void Schema::add_failures(std::string_view name, Value value, Builder& out) const {
  out.open_array(name);
  for (const SchemaRule& rule : rules_) {
    if (passes(rule, value) || is_beside_the_point(*rule.keyword, rules_)) continue;
    rule.keyword->explain(rule, value, out.push_document().add("operatorName", rule.keyword->name));
    out.close();
  }
  out.close();
}

void require_operand(const SchemaRule& rule, bool has_type, std::string_view expected) {
  if (has_type) return;
  fail(ErrorCode::kTypeMismatch, "The $jsonSchema keyword '{}' must be {}", rule.keyword->name,
       expected);
}

DocumentView array_operand(const SchemaRule& rule) {
  require_operand(rule, rule.operand.is_array(), "an array");
  return rule.operand.as_document();
}

DocumentView document_operand(const SchemaRule& rule) {
  require_operand(rule, rule.operand.is_document(), "an object");
  return rule.operand.as_document();
}

bool parse_count(SchemaRule& rule, const SchemaSource&) {
  const std::int64_t count = rule.operand.to_exact_long().value_or(-1);
  if (count < 0) {
    fail(ErrorCode::kFailedToParse, "The $jsonSchema keyword '{}' must be a whole number from 0",
         rule.keyword->name);
  }
  rule.count = static_cast<std::size_t>(count);
  return true;
}

bool parse_additional(SchemaRule& rule, const SchemaSource& source) {
  if (rule.operand.type() == Type::kBool) return !rule.operand.as_bool();
  rule.schemas.push_back(source.parse(rule.operand));
  return true;
}

std::string schema_key(Value value) {
  std::string key;
  append_schema_key(key, value);
  return key;
}

Builder& add_specified(const SchemaRule& rule, Builder& out) {
  return out.open_document("specifiedAs").add(rule.keyword->name, rule.operand).close();
}

Builder& add_reason(const SchemaRule& rule, std::string_view reason, Value value, Builder& out) {
  return add_specified(rule, out).add("reason", reason).add("consideredValue", value);
}

}  // namespace ostraca::query
