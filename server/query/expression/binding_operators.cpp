// The operators that define variables.
#include <limits>

#include "server/query/expression/names.h"
#include "server/query/expression/operator.h"

namespace ostraca::query {
namespace {

std::string_view variable_name(Value given, std::string_view fallback) {
  if (given.is_missing()) return fallback;
  const std::string_view name = given.is_string() ? given.as_string() : std::string_view();
  require_variable_name(name);
  return name;
}

// The arguments are the variables' values, and then the body.
Value let(const Call& call) {
  const std::size_t count = call.size() - 1;
  std::vector<Value> values(count);
  for (std::size_t index = 0; index < count; ++index) values[index] = call.evaluate(index);
  // An array's elements are destroyed last to first, which is the order that bindings need.
  const auto bindings = std::make_unique<std::optional<Binding>[]>(count);
  for (std::size_t index = 0; index < count; ++index) {
    bindings[index].emplace(call.frame, values[index]);
  }
  return call.evaluate(count);
}

NodePtr parse_let(const Operator& self, Value spec, Parser& parser) {
  static constexpr Signature kLet{16874, 16875, {{{"vars", 16876}, {"in", 16877}}}};
  const auto given = kLet.read(self.name, spec);
  if (!given[0].is_document() && !given[0].is_array()) {
    fail(ErrorCode{10065}, "The vars of $let must be an object");
  }
  Arguments arguments;
  std::vector<std::string_view> names;
  for (const auto& [name, value] : given[0].as_document()) {
    require_variable_name(name);
    names.push_back(name);
    arguments.push_back(parser.parse(value));
  }
  arguments.push_back(parser.parse_with_variables(given[1], names));
  return make_call(self, std::move(arguments), parser);
}

// Evaluates the body of a loop, its second argument, for one element after another.
class Loop {
 public:
  explicit Loop(const Call& call) : call_(call) {}

  // The result lasts for one more step, so that the next may read it.
  Value step(Value element, std::size_t held_bytes) {
    Frame& frame = call_.frame;
    frame.tick();
    const Scratch scratch(frame, arenas_[index_ % 2], held_bytes);
    const Binding bound_element(frame, element);
    const Binding bound_index(frame, index_++);
    const Value result = call_.evaluate(1);
    return carries_ ? frame.keep(result) : result;
  }
  // Without this a result may refer to the one before it, whose arena is the next to be cleared.
  void carry_results() { carries_ = true; }

 private:
  const Call& call_;
  Arena arenas_[2];
  std::int32_t index_ = 0;
  bool carries_ = false;
};

Value map(const Call& call) {
  const Value input = call.evaluate(0);
  if (input.is_nullish()) return Value::null();
  Builder results;
  Loop loop(call);
  for (const Element& element : call.array(input, 16883)) {
    results.push(loop.step(element.value, results.byte_size()));
  }
  return call.frame.keep_array(results);
}

Value filter(const Call& call) {
  const Value input = call.evaluate(0);
  if (input.is_nullish()) return Value::null();
  const DocumentView elements = call.array(input, 28651);
  std::int32_t room = std::numeric_limits<std::int32_t>::max();
  if (const Value limit = call.evaluate(2); !limit.is_nullish() && !elements.empty()) {
    room = call.int32(limit, 327391);
    if (room <= 0) call.reject(327392, "a positive limit", limit);
  }
  Builder kept;
  Loop loop(call);
  for (const Element& element : elements) {
    if (!loop.step(element.value, kept.byte_size()).truthy()) continue;
    kept.push(element.value);
    if (--room == 0) break;
  }
  return call.frame.keep_array(kept);
}

Value reduce(const Call& call) {
  const Value input = call.evaluate(0);
  if (input.is_nullish()) return Value::null();
  const DocumentView elements = call.array(input, 40080);
  Value value = call.evaluate(2);
  Loop loop(call);
  loop.carry_results();
  for (const Element& element : elements) {
    const Binding bound_value(call.frame, value);
    value = loop.step(element.value, value.bytes().size());
  }
  return call.frame.keep(value);
}

// The order of the parameters in the signature of every loop.
enum LoopParameter : std::uint8_t { kInput, kBody, kAs, kIndexAs, kExtra, kValueAs };

constexpr Signature kMap{
    16878, 16879, {{{"input", 16880}, {"in", 16882}, {"as"}, {"arrayIndexAs"}}}};
constexpr Signature kFilter{
    28646, 28647, {{{"input", 28648}, {"cond", 28650}, {"as"}, {"arrayIndexAs"}, {"limit"}}}};
constexpr Signature kReduce{40075,
                            40076,
                            {{{"input", 40077},
                              {"in", 40079},
                              {"as"},
                              {"arrayIndexAs"},
                              {"initialValue", 40078},
                              {"valueAs"}}}};

NodePtr parse_loop(const Operator& self, Value spec, Parser& parser) {
  const auto given = self.signature->read(self.name, spec);
  std::vector<std::string_view> names;
  if (self.signature == &kReduce) names.push_back(variable_name(given[kValueAs], "value"));
  names.push_back(variable_name(given[kAs], "this"));
  names.push_back(variable_name(given[kIndexAs], "IDX"));
  Arguments arguments;
  arguments.push_back(parser.parse(given[kInput]));
  arguments.push_back(parser.parse_with_variables(given[kBody], names));
  arguments.push_back(parser.parse_optional(given[kExtra]));
  return make_call(self, std::move(arguments), parser);
}

constexpr Operator kOperators[] = {
    {.name = "$let", .evaluate = let, .parse = parse_let},
    {"$map", map, {}, &kMap, parse_loop},
    {"$filter", filter, {}, &kFilter, parse_loop},
    {"$reduce", reduce, {}, &kReduce, parse_loop},
};

}  // namespace

std::span<const Operator> binding_operators() { return kOperators; }

}  // namespace ostraca::query
