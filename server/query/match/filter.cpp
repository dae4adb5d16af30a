#include "server/query/match/filter.h"

#include "server/query/expression/expression.h"
#include "server/query/match/parser.h"
#include "server/query/match/schema.h"

namespace ostraca::query {
namespace {

void add_clause(const Predicate& predicate, Builder& out);

void add_list(std::string_view name, std::span<const Predicate> entries, Builder& out) {
  out.open_array(name);
  for (const Predicate& entry : entries) {
    add_clause(entry, out.push_document());
    out.close();
  }
  out.close();
}

// Adds what stands between the braces of {field: {...}}.
void add_operators(const Predicate& predicate, Builder& out) {
  const std::string_view name = operator_name(predicate.test);
  switch (predicate.test) {
    case Test::kAnd:
      for (const Predicate& child : predicate.children) add_operators(child, out);
      break;
    case Test::kOr: out.open_array("$in").close(); break;  // Here it can only be "always false".
    case Test::kElemMatchFields:
      add_clause(predicate.children.front(), out.open_document("$elemMatch"));
      out.close();
      break;
    case Test::kElemMatchValue:
    case Test::kNot:
      add_operators(predicate.children.front(),
                    out.open_document(predicate.test == Test::kNot ? "$not" : "$elemMatch"));
      out.close();
      break;
    case Test::kRegex: {
      const Regex source = std::get<Pattern>(predicate.prepared).source;
      out.add(name, source.pattern);
      if (!source.flags.empty()) out.add("$options", source.flags);
      break;
    }
    case Test::kIn:
      out.open_array(name);
      for (const Value value : std::get<ValueSet>(predicate.prepared).values()) out.push(value);
      for (const Predicate& regex : predicate.children) out.push(regex.operand);
      out.close();
      break;
    default: out.add(name, predicate.operand);
  }
}

void add_field(const FieldPath& path, const Predicate& predicate, Builder& out) {
  add_operators(predicate, out.open_document(path.dotted()));
  out.close();
}

void add_clause(const Predicate& predicate, Builder& out) {
  if (predicate.is_always_true()) return;
  if (predicate.is_always_false()) {
    out.add("$alwaysFalse", 1);
  } else if (predicate.has_path()) {
    add_field(predicate.path, predicate, out);
  } else if (!predicate.is_logical()) {
    out.add(operator_name(predicate.test), predicate.operand);
  } else if (predicate.test != Test::kNot) {
    add_list(predicate.test == Test::kAnd ? "$and" : "$or", predicate.children, out);
  } else if (const Predicate& negated = predicate.children.front(); negated.has_path()) {
    add_field(negated.path, predicate, out);
  } else {
    add_list("$nor", negated.test == Test::kOr ? negated.children : predicate.children, out);
  }
}

// The value of a document's only field, if it has that name.
Value only_field(DocumentView document, std::string_view name) {
  DocumentView::Iterator at = document.begin();
  const Element first = *at;
  return first.name == name && ++at == document.end() ? first.value : Value();
}

}  // namespace

Filter::Filter(Predicate root) {
  normalize(root);
  if (!root.is_always_true()) root_ = std::make_shared<const Predicate>(std::move(root));
}

bool Filter::matches(DocumentView document) const {
  return empty() || matches_document(*root_, document);
}

bool Filter::matches(DocumentView document, int& position) const {
  position = kNoPosition;
  return empty() || matches_document(*root_, document, &position);
}

std::vector<Filter> Filter::children() const {
  std::vector<Filter> filters;
  for (const Predicate& child : root_->children) filters.emplace_back().root_ = {root_, &child};
  return filters;
}

std::vector<Filter> Filter::conjuncts() const {
  if (empty()) return {};
  return root_->test == Test::kAnd ? children() : std::vector{*this};
}

std::vector<Filter> Filter::alternatives() const {
  if (empty() || root_->test != Test::kOr) return {};
  return children();
}

Value Filter::equality(std::string_view path) const {
  for (const Predicate& conjunct : conjuncts_of(root())) {
    if (conjunct.test == Test::kEqual && conjunct.path.dotted() == path) return conjunct.operand;
  }
  return {};
}

void Filter::add_needed_fields(NeededFields& fields) const {
  if (empty()) return;
  any_leaf(*root_, [&fields](const Predicate& leaf) {
    if (leaf.has_path()) fields.add(leaf.path.before_position());
    if (leaf.test == Test::kText) fields.add_everything();
    if (leaf.test == Test::kSchema) {
      std::get<std::shared_ptr<const Schema>>(leaf.prepared)->add_needed_fields(fields);
    }
    if (leaf.test == Test::kExpression) {
      std::get<std::shared_ptr<const Expression>>(leaf.prepared)->add_needed_fields(fields);
    }
    return false;
  });
}

Document Filter::to_document() const {
  Builder out;
  if (!empty()) add_clause(*root_, out);
  return out.finish();
}

Filter parse_filter(DocumentView filter, const Environment& environment) {
  return Filter(parse_predicate(filter, environment, FilterPlace::kQuery));
}

Filter conjunction(const Filter& left, const Filter& right) {
  if (left.empty()) return right;
  if (right.empty()) return left;
  return Filter(Predicate{.test = Test::kAnd, .children = {*left.root(), *right.root()}});
}

Value id_equality(DocumentView filter) {
  Value id = only_field(filter, "_id");
  if (id.is_document() && !is_plain_value(id)) id = only_field(id.as_document(), "$eq");
  return is_plain_value(id) ? id : Value();
}

}  // namespace ostraca::query
