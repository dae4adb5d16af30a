#include "server/query/expression/operator.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <unordered_map>

#include "proto/json.h"
#include "server/query/decimal_math.h"
#include "server/query/expression/names.h"

namespace ostraca::query {
namespace {

constexpr std::string_view kUnsupportedOperators[] = {
    "$encStrContains", "$encStrEndsWith", "$encStrNormalizedEq", "$encStrStartsWith", "$function",
};

using OperatorTable = std::unordered_map<std::string_view, const Operator*>;

OperatorTable collect_operators() {
  OperatorTable table;
  for (const auto family :
       {accumulating_operators(), arithmetic_operators(), array_operators(), binding_operators(),
        conversion_operators(), date_operators(), date_arithmetic_operators(), hash_operators(),
        logic_operators(), math_operators(), meta_operators(), object_operators(),
        regex_operators(), set_operators(), similarity_operators(), sort_operators(),
        split_operators(), string_operators(), varying_operators()}) {
    for (const Operator& row : family) table.emplace(row.name, &row);
  }
  return table;
}

const OperatorTable& operator_table() {
  static const OperatorTable table = collect_operators();
  return table;
}

const Operator& find_operator(std::string_view name) {
  const OperatorTable& table = operator_table();
  if (const auto found = table.find(name); found != table.end()) return *found->second;
  if (is_operator_name(name)) unsupported(fmt::format("the expression {}", name));
  fail(ErrorCode::kInvalidPipelineOperator, "Unrecognized expression '{}'", name);
}

class CallNode final : public Node {
 public:
  CallNode(const Operator& row, Arguments arguments)
      : operator_(row), arguments_(std::move(arguments)) {}

  Value evaluate(Frame& frame) const override {
    return operator_.evaluate({operator_.name, arguments_, frame});
  }
  void add_needed_fields(NeededFields& needed) const override {
    if (operator_.window != nullptr && add_window(needed)) return;
    for (const NodePtr& argument : arguments_) {
      if (argument != nullptr) argument->add_needed_fields(needed);
    }
  }

 private:
  bool add_window(NeededFields& needed) const {
    const std::optional<std::string_view> path = arguments_.front()->field_path();
    if (!path) return false;
    std::vector<std::int32_t> others;
    for (const NodePtr& argument : std::span(arguments_).subspan(1)) {
      const auto number = argument->constant().value_or(Value()).to_exact_long();
      if (!number || *number != static_cast<std::int32_t>(*number)) return false;
      others.push_back(static_cast<std::int32_t>(*number));
    }
    needed.add_elements(*path, operator_.window(others));
    return true;
  }

  const Operator& operator_;
  Arguments arguments_;
};

}  // namespace

bool is_operator_name(std::string_view name) {
  const std::span unsupported_names(kUnsupportedOperators);
  return operator_table().contains(name) ||
         std::find(unsupported_names.begin(), unsupported_names.end(), name) !=
             unsupported_names.end();
}

void Call::reject(int code, std::string_view expected, Value found) const {
  if (found.is_missing()) fail(ErrorCode{code}, "{} needs {}, but got nothing", name, expected);
  fail(ErrorCode{code}, "{} needs {}, but got the {} {}", name, expected, type_name(found.type()),
       describe(found));
}

Value Call::or_on_error(std::size_t index, FunctionRef<Value()> attempt) const {
  try {
    return attempt();
  } catch (const Error& error) {
    if (error.code() != ErrorCode::kConversionFailure || !has(index)) throw;
  }
  return evaluate(index);
}

std::int64_t Call::coerce_to_long(Value number) const {
  if (number.type() == Type::kDecimal) {
    const Decimal whole =
        decimal_math::quantize(number.as_decimal(), 0, decimal_math::Rounding::kNearestEven);
    return Value(whole).to_exact_long().value_or(std::numeric_limits<std::int64_t>::min());
  }
  if (number.is_nan() || (!number.is_integer() && std::abs(number.as_double()) >= 0x1p63)) {
    reject(31109, "a number that fits a long", number);
  }
  return number.to_long();
}

std::int64_t Call::int64(Value value, int code) const {
  const std::optional<std::int64_t> whole = value.to_exact_long();
  if (!whole) reject(code, "a whole number of 64 bits", value);
  return *whole;
}

std::int32_t Call::int32(Value value, int code) const {
  const std::optional<std::int64_t> whole = value.to_exact_long();
  if (!whole || *whole != static_cast<std::int32_t>(*whole)) {
    reject(code, "a whole number of 32 bits", value);
  }
  return static_cast<std::int32_t>(*whole);
}

SearchRange read_search_range(const Call& call, int code_if_not_whole, int code_if_negative) {
  const auto read = [&](std::size_t index, std::int32_t fallback) {
    const Value given = call.evaluate_or(index, fallback);
    const std::int32_t position = call.int32(given, code_if_not_whole);
    if (position < 0) call.reject(code_if_negative, "an index that is not negative", given);
    return static_cast<std::size_t>(position);
  };
  return {read(2, 0), read(3, std::numeric_limits<std::int32_t>::max())};
}

std::array<Value, Signature::kMaxParameters> Signature::read(std::string_view operator_name,
                                                             Value spec) const {
  if (!spec.is_document()) {
    fail(ErrorCode{code_if_not_object}, "{} takes an object as its argument, not {}", operator_name,
         type_name(spec.type()));
  }
  std::array<Value, kMaxParameters> given;
  for (const Element& argument : spec.as_document()) {
    std::size_t index = 0;
    while (index < kMaxParameters && parameters[index].name != argument.name) ++index;
    if (index == kMaxParameters || argument.name.empty()) {
      fail(ErrorCode{code_if_unknown}, "{} has no argument '{}'", operator_name, argument.name);
    }
    given[index] = argument.value;
  }
  for (std::size_t index = 0; index < kMaxParameters; ++index) {
    const auto& [name, code] = parameters[index];
    if (code != 0 && given[index].is_missing()) {
      fail(ErrorCode{code}, "{} needs the argument '{}'", operator_name, name);
    }
  }
  return given;
}

Arguments parse_listed_arguments(const Operator& self, Value spec, Parser& parser) {
  constexpr std::size_t kUsualArguments = 3;
  Arguments arguments;
  if (spec.is_array()) {
    arguments.reserve(kUsualArguments);
    for (const Element& element : spec.as_document()) {
      arguments.push_back(parser.parse(element.value));
    }
  } else {
    arguments.push_back(parser.parse(spec));
  }
  const auto [least, most] = self.arity;
  if (arguments.size() >= least && arguments.size() <= most) return arguments;
  if (least == most) {
    fail(ErrorCode{16020}, "Expression {} takes exactly {} arguments. {} were passed in.",
         self.name, least, arguments.size());
  }
  fail(ErrorCode{28667}, "Expression {} takes from {} to {} arguments. {} were passed in.",
       self.name, least, most, arguments.size());
}

Arguments parse_named_arguments(const Operator& self, Value spec, Parser& parser) {
  Arguments arguments;
  std::size_t index = 0;
  for (const Value given : self.signature->read(self.name, spec)) {
    if (self.signature->parameters[index++].name.empty()) break;
    arguments.push_back(parser.parse_optional(given));
  }
  return arguments;
}

NodePtr parse_whole_argument(const Operator& self, Value spec, Parser& parser) {
  Arguments arguments;
  arguments.push_back(parser.parse(spec));
  return make_call(self, std::move(arguments), parser);
}

bool all_literal(const Arguments& arguments) {
  return std::all_of(arguments.begin(), arguments.end(), [](const NodePtr& argument) {
    return argument == nullptr || argument->is_literal();
  });
}

NodePtr make_call(const Operator& self, Arguments arguments, const Parser& parser) {
  if (parser.folds() && !self.varies && all_literal(arguments)) {
    return parser.fold(CallNode(self, std::move(arguments)));
  }
  return std::make_unique<CallNode>(self, std::move(arguments));
}

NodePtr parse_operator(std::string_view name, Value spec, Parser& parser) {
  const Operator& row = find_operator(name);
  if (row.unstable) parser.environment().note_unstable(name);
  if (row.parse != nullptr) return row.parse(row, spec, parser);
  const auto read = row.signature != nullptr ? parse_named_arguments : parse_listed_arguments;
  return make_call(row, read(row, spec, parser), parser);
}

}  // namespace ostraca::query
