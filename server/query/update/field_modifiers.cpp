#include "proto/error.h"
#include "proto/json.h"
#include "server/query/arithmetic.h"
#include "server/query/environment.h"
#include "server/query/update/modifier.h"
#include "server/query/update/path_tree.h"

namespace ostraca::query {
namespace {

class Set final : public Modifier {
 public:
  enum class When : std::uint8_t { kAlways, kOnInsert };

  Set(Value value, When when) : Modifier(Absence::kCreate), value_(value), when_(when) {}

  bool only_inserts() const override { return when_ == When::kOnInsert; }
  Value apply(Value, const FieldPath&, Application&) const override { return value_; }

 private:
  Value value_;
  When when_;
};

class Unset final : public Modifier {
 public:
  Unset() : Modifier(Absence::kIgnore) {}

  Value apply(Value, const FieldPath&, Application&) const override { return {}; }
};

struct ArithmeticOperator {
  std::string_view name;
  std::string_view verb;
  Value (*combine)(Value left, Value right, Arena& arena);
  bool starts_as_operand;  // Otherwise an absent field counts as zero.
};

constexpr ArithmeticOperator kInc{"$inc", "increment", add_numbers, true};
constexpr ArithmeticOperator kMul{"$mul", "multiply", multiply_numbers, false};

class Arithmetic final : public Modifier {
 public:
  Arithmetic(const ArithmeticOperator& op, const ModifierSpec& spec)
      : Modifier(Absence::kCreate), op_(op), operand_(spec.operand) {
    if (!operand_.is_number()) {
      fail(ErrorCode::kTypeMismatch, "Cannot {} with non-numeric argument: {{{}: {}}}", op.verb,
           spec.path, describe(operand_));
    }
  }

  Value apply(Value current, const FieldPath& path, Application& application) const override {
    if (current.is_missing()) {
      return op_.starts_as_operand ? operand_ : op_.combine(0, operand_, application.arena);
    }
    if (!current.is_number()) {
      fail(ErrorCode::kTypeMismatch,
           "Cannot apply {} to a value of non-numeric type. {{_id: {}}} has the field '{}' of "
           "non-numeric type {}",
           op_.name, describe(application.original["_id"]), path.back(), type_name(current.type()));
    }
    const Value result = op_.combine(current, operand_, application.arena);
    if (result.is_integer()) return result;
    if (current.is_integer() && operand_.is_integer()) {
      fail(ErrorCode::kBadValue, "Applying {} to '{}', which is {}, overflows a 64-bit integer",
           op_.name, path.dotted(), current.as_long());
    }
    if (result.is_nan()) application.rewrote = true;  // No NaN equals the one before.
    // Neither 0.0 to -0.0 nor 1.0 to 1.00 counts as a change.
    return result.type() == current.type() && equal(result, current) ? current : result;
  }

 private:
  const ArithmeticOperator& op_;
  Value operand_;
};

class Extreme final : public Modifier {
 public:
  enum class Keep : std::uint8_t { kLeast, kGreatest };

  Extreme(Keep keep, const ModifierSpec& spec)
      : Modifier(Absence::kCreate),
        keep_(keep),
        operand_(spec.operand),
        collator_(spec.environment.collator) {}

  Value apply(Value current, const FieldPath&, Application&) const override {
    if (current.is_missing()) return operand_;
    const int order = compare(operand_, current, collator_);
    const bool replaces = keep_ == Keep::kLeast ? order < 0 : order > 0;
    return replaces ? operand_ : current;
  }

 private:
  Keep keep_;
  Value operand_;
  const Collator* collator_;
};

struct BitOperator {
  std::string_view name;
  std::int64_t (*combine)(std::int64_t left, std::int64_t right);
};

constexpr BitOperator kBitOperators[] = {
    {"and", [](std::int64_t left, std::int64_t right) { return left & right; }},
    {"or", [](std::int64_t left, std::int64_t right) { return left | right; }},
    {"xor", [](std::int64_t left, std::int64_t right) { return left ^ right; }},
};

class Bit final : public Modifier {
 public:
  explicit Bit(Value operand) : Modifier(Absence::kCreate) {
    if (!operand.is_document() || operand.as_document().empty()) {
      fail(ErrorCode::kBadValue, "$bit needs a document such as {{and: 5}}, not {}",
           describe(operand));
    }
    for (const auto& [name, mask] : operand.as_document()) {
      steps_.push_back({&operator_named(name), mask});
      if (!mask.is_integer()) {
        fail(ErrorCode::kBadValue, "$bit needs an int or a long, not a {}", type_name(mask.type()));
      }
    }
  }

  Value apply(Value current, const FieldPath& path, Application&) const override {
    Value result = current.is_missing() ? Value(0) : current;
    if (!result.is_integer()) {
      fail(ErrorCode::kBadValue, "Cannot apply $bit to '{}', which has the non-integral type {}",
           path.dotted(), type_name(current.type()));
    }
    for (const auto& [op, mask] : steps_) {
      const std::int64_t bits = op->combine(result.as_long(), mask.as_long());
      const bool narrow = result.type() == Type::kInt && mask.type() == Type::kInt;
      result = narrow ? Value(static_cast<std::int32_t>(bits)) : Value(bits);
    }
    return result;
  }

 private:
  struct Step {
    const BitOperator* op;
    Value mask;
  };

  static const BitOperator& operator_named(std::string_view name) {
    for (const BitOperator& row : kBitOperators) {
      if (row.name == name) return row;
    }
    fail(ErrorCode::kBadValue, "$bit only supports 'and', 'or' and 'xor', not '{}'", name);
  }

  std::vector<Step> steps_;
};

class CurrentDate final : public Modifier {
 public:
  explicit CurrentDate(Type type) : Modifier(Absence::kCreate), type_(type) {}

  bool needs_time() const override { return type_ == Type::kTimestamp; }
  Value apply(Value, const FieldPath&, Application& application) const override {
    return needs_time() ? Value(application.context.time) : Value(Date::now());
  }

 private:
  Type type_;
};

class Rename final : public Modifier {
 public:
  Rename(std::string_view from, std::string_view to)
      : Modifier(Absence::kCreate), from_(from), to_(to) {
    if (paths_overlap(from, to)) {
      fail(ErrorCode::kBadValue,
           "The source and target field for $rename must not be on the same path: {}: \"{}\"", from,
           to);
    }
    require_fixed(from_, "source");
    require_fixed(to_, "destination");
  }

  bool always_rewrites() const override { return true; }

  bool applies(const Application& application) const override {
    if (!source_exists(application.original)) return false;
    require_no_array(application.original, from_, "source");
    require_no_array(application.original, to_, "destination");
    return true;
  }

  Value apply(Value, const FieldPath&, Application& application) const override {
    return from_.lookup(application.original);
  }

 private:
  static void require_fixed(const FieldPath& path, std::string_view role) {
    for (std::size_t depth = 0; depth < path.size(); ++depth) {
      if (path[depth] == kMatchedElement || is_array_filter(path[depth])) {
        fail(ErrorCode::kBadValue, "The {} field for $rename may not be dynamic: {}", role,
             path.dotted());
      }
    }
  }

  static void require_no_array(Value value, const FieldPath& path, std::string_view role) {
    for (std::size_t depth = 0; depth + 1 < path.size() && value.is_document(); ++depth) {
      value = value.as_document()[path[depth]];
    }
    if (value.is_array()) {
      fail(ErrorCode::kBadValue, "The {} field of $rename cannot be an array element: '{}'", role,
           path.dotted());
    }
  }

  bool source_exists(Value value) const {
    for (std::size_t depth = 0; depth < from_.size() && !value.is_missing(); ++depth) {
      if (!value.is_document() && !(value.is_array() && from_.position(depth) != kNoPosition)) {
        fail_not_viable(from_, depth, value);
      }
      value = value.as_document()[from_[depth]];
    }
    return !value.is_missing();
  }

  FieldPath from_;
  FieldPath to_;
};

}  // namespace

ModifierPtr parse_set(const ModifierSpec& spec) {
  return std::make_unique<Set>(spec.operand, Set::When::kAlways);
}

ModifierPtr parse_set_on_insert(const ModifierSpec& spec) {
  return std::make_unique<Set>(spec.operand, Set::When::kOnInsert);
}

ModifierPtr parse_unset(const ModifierSpec&) { return std::make_unique<Unset>(); }
ModifierPtr parse_inc(const ModifierSpec& spec) { return std::make_unique<Arithmetic>(kInc, spec); }
ModifierPtr parse_mul(const ModifierSpec& spec) { return std::make_unique<Arithmetic>(kMul, spec); }
ModifierPtr parse_bit(const ModifierSpec& spec) { return std::make_unique<Bit>(spec.operand); }

ModifierPtr parse_min(const ModifierSpec& spec) {
  return std::make_unique<Extreme>(Extreme::Keep::kLeast, spec);
}

ModifierPtr parse_max(const ModifierSpec& spec) {
  return std::make_unique<Extreme>(Extreme::Keep::kGreatest, spec);
}

ModifierPtr parse_current_date(const ModifierSpec& spec) {
  if (spec.operand.type() == Type::kBool) return std::make_unique<CurrentDate>(Type::kDate);
  if (spec.operand.is_document() && spec.operand.as_document().count() == 1) {
    for (const Type type : {Type::kDate, Type::kTimestamp}) {
      if (spec.operand.as_document()["$type"].identical(type_name(type))) {
        return std::make_unique<CurrentDate>(type);
      }
    }
  }
  fail(ErrorCode::kBadValue,
       "$currentDate needs a boolean, {{$type: 'date'}} or {{$type: 'timestamp'}}, not {}",
       describe(spec.operand));
}

ModifierPtr parse_rename(const ModifierSpec& spec) {
  if (!spec.operand.is_string()) {
    fail(ErrorCode::kBadValue, "The 'to' field for $rename must be a string: {}: {}", spec.path,
         describe(spec.operand));
  }
  if (spec.operand.as_string().find('\0') != std::string_view::npos) {
    fail(ErrorCode{9867600}, "The 'to' field for $rename cannot contain an embedded null byte");
  }
  return std::make_unique<Rename>(spec.path, spec.operand.as_string());
}

}  // namespace ostraca::query
