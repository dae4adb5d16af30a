#include "server/query/match/validator.h"

#include <algorithm>

#include "proto/error.h"
#include "proto/limits.h"
#include "proto/validate.h"
#include "server/query/environment.h"
#include "server/query/match/parser.h"
#include "server/query/match/validator_leaf.h"

namespace ostraca::query {

// A leaf, or a logical operator over its children.
struct Validator::Clause {
  std::string_view name = "$and";
  std::vector<Clause> children;
  std::optional<ValidatorLeaf> leaf;

  bool negates() const { return name == "$nor" || name == "$not"; }
};

namespace {

using Clause = Validator::Clause;

// These leave room for the reply around errInfo.
constexpr std::size_t kMaxDetailBytes = std::size_t{12} << 20;
constexpr int kMaxDetailNesting = kMaxStoredNesting - 10;

// Follows a filter that is known to be valid.
class ClauseParser {
 public:
  explicit ClauseParser(const Environment& environment) : environment_(environment) {}

  Clause parse(DocumentView filter) const {
    Clause all;
    for (const auto& [name, value] : filter) {
      if (name == "$and" || name == "$or" || name == "$nor") {
        Clause& list = all.children.emplace_back(Clause{name});
        for (const Element& entry : value.as_document()) {
          list.children.push_back(parse(entry.value.as_document()));
        }
      } else if (!name.starts_with('$') || is_reference_field(name)) {
        add_condition(name, value, all);
      } else if (name != "$comment") {
        add_leaf(name, {{name, value}}, all);
      }
    }
    return unwrapped(std::move(all));
  }

 private:
  static Clause unwrapped(Clause all) {
    return all.children.size() == 1 ? std::move(all.children.front()) : std::move(all);
  }

  void add_leaf(std::string_view name, Document spec, Clause& all) const {
    all.children.emplace_back().leaf.emplace(name, std::move(spec), environment_);
  }

  void add_condition(std::string_view path, Value condition, Clause& all) const {
    if (!condition.is_document() || is_plain_value(condition)) {
      return add_leaf(condition.type() == Type::kRegex ? "$regex" : "$eq", {{path, condition}},
                      all);
    }
    const DocumentView operators = condition.as_document();
    for (const auto& [name, operand] : operators) {
      if (name == "$not") {
        Clause negated;
        add_condition(path, operand, negated);
        all.children.emplace_back(Clause{name}).children.push_back(unwrapped(std::move(negated)));
      } else if (name != "$options") {
        const Value options = name == "$regex" ? operators["$options"] : Value();
        add_leaf(name, {{path, Document{{name, operand}, {"$options", options}}}}, all);
      }
    }
  }

  const Environment& environment_;
};

// Empty if an expression fails.
std::optional<bool> test(const Clause& clause, DocumentView document) {
  if (clause.leaf) return clause.leaf->test(document);
  const bool needs_all = clause.name == "$and";
  for (const Clause& child : clause.children) {
    const std::optional<bool> matched = test(child, document);
    if (!matched) return std::nullopt;
    if (*matched != needs_all) return *matched != clause.negates();
  }
  return needs_all != clause.negates();
}

// Says why a clause gave `matched`, through the children that led to it.
void explain_clause(const Clause& clause, DocumentView document, bool matched, Builder& out) {
  if (clause.leaf) return clause.leaf->explain(document, matched, out);
  const bool blamed = matched != clause.negates();
  out.add("operatorName", clause.name);
  if (clause.name == "$not") {
    explain_clause(clause.children.front(), document, blamed, out.open_document("details"));
    out.close();
    return;
  }
  out.open_array(blamed ? "clausesSatisfied" : "clausesNotSatisfied");
  for (int index = 0; index < std::ssize(clause.children); ++index) {
    const Clause& child = clause.children[index];
    if (test(child, document).value_or(blamed) != blamed) continue;
    out.push_document().add("index", index).open_document("details");
    explain_clause(child, document, blamed, out);
    out.close().close();
  }
  out.close();
}

// Copies an explanation without what it quotes, down to a depth.
void copy_briefly(DocumentView details, int levels, Builder& out) {
  constexpr std::string_view kQuotes[] = {"specifiedAs",      "consideredValue", "consideredValues",
                                          "expressionResult", "duplicatedValue", "additionalItems"};
  for (const auto& [name, value] : details) {
    if (std::ranges::count(kQuotes, name) != 0) continue;
    if (!value.is_document() && !value.is_array()) {
      out.add(name, value);
    } else if (levels > 1) {
      copy_briefly(value.as_document(), levels - 1,
                   value.is_array() ? out.open_array(name) : out.open_document(name));
      out.close();
    }
  }
}

// Empty if even building it takes too much memory.
Document full_details(const Clause& root, DocumentView document) {
  try {
    Builder details;
    explain_clause(root, document, false, details);
    return details.finish();
  } catch (const Error& error) {
    if (error.code() != ErrorCode::kBSONObjectTooLarge) throw;
    return {};
  }
}

}  // namespace

Validator::Validator(DocumentView spec, const Environment& environment)
    : filter_(parse_predicate(spec, environment, FilterPlace::kValidator)),
      root_(std::make_unique<const Clause>(ClauseParser(environment).parse(spec))) {}

Validator::~Validator() = default;

bool Validator::accepts(DocumentView document) const {
  return try_match(filter_, document).value_or(false);
}

Document Validator::explain(DocumentView document) const {
  const Document details = full_details(*root_, document);
  const Value id = document["_id"];
  if (!details.empty() && details.byte_size() + id.encoded_size() <= kMaxDetailBytes &&
      !nests_deeper_than(details, kMaxDetailNesting)) {
    return {{"failingDocumentId", id}, {"details", details}};
  }
  Builder brief;
  copy_briefly(details, kMaxDetailNesting, brief);
  if (brief.byte_size() + id.encoded_size() > kMaxDetailBytes) brief.reset();
  return {{"failingDocumentId", id}, {"truncated", true}, {"details", brief.finish_view()}};
}

void check_validator(DocumentView validator) {
  Environment environment;
  environment.now = Date::now();
  environment.cluster_time.emplace();
  const Validator parsed(validator, environment);
}

}  // namespace ostraca::query
