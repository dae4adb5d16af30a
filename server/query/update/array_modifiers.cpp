#include <algorithm>
#include <limits>

#include "proto/error.h"
#include "proto/json.h"
#include "server/query/element_order.h"
#include "server/query/environment.h"
#include "server/query/match/parser.h"
#include "server/query/stable_sort.h"
#include "server/query/update/modifier.h"

namespace ostraca::query {
namespace {

// The elements of the array that an operator is to change; none if the field is absent.
DocumentView array_at(Value current, const FieldPath& path, std::string_view operator_name,
                      ErrorCode code = ErrorCode::kBadValue) {
  if (current.is_missing()) return {};
  if (!current.is_array()) {
    fail(code, "Cannot apply {} to '{}', which must be an array but is of type {}", operator_name,
         path.dotted(), type_name(current.type()));
  }
  return current.as_document();
}

Value keep_array(Builder& elements, Application& application) {
  application.built = elements.finish();
  return Value::array(application.built);
}

Value keep_array(std::span<const Value> values, Application& application) {
  Builder elements;
  for (const Value value : values) elements.push(value);
  return keep_array(elements, application);
}

// The elements that are there keep their names, so they are copied as one block.
Value append(DocumentView array, std::span<const Value> values, const FieldPath& path,
             Application& application) {
  Builder elements;
  elements.add_all(array);
  std::size_t position = application.context.omitted_elements(path) + array.count();
  for (const Value value : values) elements.add(std::to_string(position++), value);
  return keep_array(elements, application);
}

ElementOrder parse_order(Value spec, const Collator* collator) {
  if (!ElementOrder::is_valid(spec)) {
    fail(ErrorCode::kBadValue, "$sort must be 1, -1 or field paths, each with 1 or -1, not {}",
         describe(spec));
  }
  return {spec, collator};
}

class Push final : public Modifier {
 public:
  explicit Push(const ModifierSpec& spec) : Modifier(Absence::kCreate) {
    if (!spec.operand.is_document() || !spec.operand.as_document().has("$each")) {
      values_.push_back(spec.operand);
      return;
    }
    const DocumentView clauses = spec.operand.as_document();
    const Value each = clauses["$each"];
    if (!each.is_array()) {
      fail(ErrorCode::kBadValue, "The argument to $each in $push must be an array, not {}",
           type_name(each.type()));
    }
    values_ = elements_of(each.as_document());
    position_ = parse_integer(clauses, "$position");
    slice_ = parse_integer(clauses, "$slice");
    if (clauses.has("$sort")) order_ = parse_order(clauses["$sort"], spec.environment.collator);
    const std::size_t known = 1 + position_.has_value() + slice_.has_value() + order_.has_value();
    if (clauses.count() != known) {
      fail(ErrorCode::kBadValue, "Unrecognized or repeated clause in $push: {}", describe(clauses));
    }
  }

  bool only_appends() const override { return !position_ && !slice_ && !order_; }
  bool appends_blindly() const override { return only_appends(); }
  bool always_rewrites() const override { return !values_.empty() || order_; }

  Value apply(Value current, const FieldPath& path, Application& application) const override {
    const DocumentView array = array_at(current, path, "$push");
    if (only_appends()) return append(array, values_, path, application);
    std::vector<Value> elements = elements_of(array);
    const std::int64_t position = position_.value_or(std::numeric_limits<std::int64_t>::max());
    elements.insert(elements.begin() + offset_in(elements, position), values_.begin(),
                    values_.end());
    if (order_) stable_sort_by(elements, *order_);
    std::span<const Value> kept = elements;
    if (slice_) {
      const std::int64_t cut = offset_in(elements, *slice_);
      kept = *slice_ < 0 ? kept.subspan(cut) : kept.first(cut);
    }
    return keep_array(kept, application);
  }

 private:
  static std::optional<std::int64_t> parse_integer(DocumentView clauses, std::string_view name) {
    const Value value = clauses[name];
    const std::optional<std::int64_t> number = value.to_exact_long();
    if (!value.is_missing() && !number) {
      fail(ErrorCode::kBadValue, "The value for {} must be an integer, not {}", name,
           describe(value));
    }
    return number;
  }

  // A negative number counts from the end.
  static std::int64_t offset_in(const std::vector<Value>& elements, std::int64_t number) {
    const auto size = static_cast<std::int64_t>(elements.size());
    return std::clamp(number < 0 ? size + number : number, std::int64_t{0}, size);
  }

  std::vector<Value> values_;
  std::optional<std::int64_t> position_;
  std::optional<std::int64_t> slice_;
  std::optional<ElementOrder> order_;
};

class AddToSet final : public Modifier {
 public:
  AddToSet(std::vector<Value> values, const Collator* collator)
      : Modifier(Absence::kCreate), values_(std::move(values)), set_(values_, collator) {}

  bool only_appends() const override { return true; }

  Value apply(Value current, const FieldPath& path, Application& application) const override {
    const DocumentView array = array_at(current, path, "$addToSet");
    std::vector<bool> present(set_.values().size());
    // Returns whether the value is one of ours that was not there before.
    const auto mark = [&](Value value) {
      const std::optional<std::size_t> place = set_.find(value);
      if (!place || present[*place]) return false;
      present[*place] = true;
      return true;
    };
    for (const Element& element : array) mark(element.value);
    std::vector<Value> added;
    for (const Value value : values_) {
      if (mark(value)) added.push_back(value);
    }
    return added.empty() ? Value::array(array) : append(array, added, path, application);
  }

 private:
  std::vector<Value> values_;
  ValueSet set_;
};

class Pop final : public Modifier {
 public:
  enum class End : std::uint8_t { kFirst, kLast };

  explicit Pop(End end) : Modifier(Absence::kSkip), end_(end) {}

  Value apply(Value current, const FieldPath& path, Application& application) const override {
    const std::vector<Value> elements =
        elements_of(array_at(current, path, "$pop", ErrorCode::kTypeMismatch));
    if (elements.empty()) return current;
    return keep_array(std::span(elements).subspan(end_ == End::kFirst ? 1 : 0, elements.size() - 1),
                      application);
  }

 private:
  End end_;
};

template <class Condition>
class Pull final : public Modifier {
 public:
  explicit Pull(Condition removes) : Modifier(Absence::kSkip), removes_(std::move(removes)) {}

  Value apply(Value current, const FieldPath& path, Application& application) const override {
    Builder kept;
    for (const Element& element : array_at(current, path, "$pull")) {
      if (!removes_(element.value)) kept.push(element.value);
    }
    return keep_array(kept, application);
  }

 private:
  Condition removes_;
};

template <class Condition>
ModifierPtr pull_if(Condition removes) {
  return std::make_unique<Pull<Condition>>(std::move(removes));
}

ModifierPtr pull_equal(ValueSet values) {
  return pull_if([values = std::move(values)](Value element) { return values.contains(element); });
}

}  // namespace

ModifierPtr parse_push(const ModifierSpec& spec) { return std::make_unique<Push>(spec); }

ModifierPtr parse_add_to_set(const ModifierSpec& spec) {
  const Collator* collator = spec.environment.collator;
  if (!spec.operand.is_document() || spec.operand.as_document().front().name != "$each") {
    return std::make_unique<AddToSet>(std::vector{spec.operand}, collator);
  }
  const Value each = spec.operand.as_document().front().value;
  if (!each.is_array()) {
    fail(ErrorCode::kTypeMismatch, "The argument to $each in $addToSet must be an array, not {}",
         type_name(each.type()));
  }
  if (spec.operand.as_document().count() > 1) {
    fail(ErrorCode::kBadValue, "Found unexpected fields after $each in $addToSet: {}",
         describe(spec.operand));
  }
  return std::make_unique<AddToSet>(elements_of(each.as_document()), collator);
}

ModifierPtr parse_pop(const ModifierSpec& spec) {
  const std::int64_t end = spec.operand.to_exact_long().value_or(0);
  if (end != 1 && end != -1) {
    fail(ErrorCode::kFailedToParse, "$pop expects 1 or -1, found: {}", describe(spec.operand));
  }
  return std::make_unique<Pop>(end < 0 ? Pop::End::kFirst : Pop::End::kLast);
}

ModifierPtr parse_pull(const ModifierSpec& spec) {
  const Value operand = spec.operand;
  if (operand.type() == Type::kRegex || starts_with_field_operator(operand)) {
    return pull_if([condition = parse_condition(operand, spec.environment, FilterPlace::kUpdate)](
                       Value element) { return matches_field(condition, element); });
  }
  if (!operand.is_document()) return pull_equal({{operand}, spec.environment.collator});
  const Filter filter(
      parse_predicate(operand.as_document(), spec.environment, FilterPlace::kUpdate));
  return pull_if([filter](Value element) {
    return element.is_document() && filter.matches(element.as_document());
  });
}

ModifierPtr parse_pull_all(const ModifierSpec& spec) {
  if (!spec.operand.is_array()) {
    fail(ErrorCode::kBadValue, "$pullAll requires an array argument but was given a {}",
         type_name(spec.operand.type()));
  }
  return pull_equal({elements_of(spec.operand.as_document()), spec.environment.collator});
}

}  // namespace ostraca::query
