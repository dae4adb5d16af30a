// The accumulators that are also operators, over their arguments or over one array.
#include <algorithm>

#include "server/query/expression/accumulator.h"
#include "server/query/expression/expression.h"
#include "server/query/expression/operator.h"
#include "server/query/expression/quantile_sketch.h"

namespace ostraca::query {
namespace {

class Accumulation {
 public:
  Accumulation(const Call& call, std::int64_t n)
      : frame_(call.frame),
        memory_(call.name, kMaxEvaluationBytes, ErrorCode::kExceededMemoryLimit),
        state_(find_accumulator(call.name).create({frame_.collator(), memory_, n})) {}

  void add(Value value) {
    frame_.tick();
    state_->add(value, {});
  }
  Value finish() { return frame_.keep(state_->result(frame_.arena())); }

 private:
  Frame& frame_;
  MemoryBudget memory_;
  std::unique_ptr<Accumulator> state_;
};

// The operands are the arguments, or the elements of a lone argument that is an array.
void for_each_operand(const Call& call, std::size_t arguments, FunctionRef<void(Value)> visit) {
  for (std::size_t index = 0; index < arguments; ++index) {
    const Value value = call.evaluate(index);
    if (arguments == 1 && value.is_array()) {
      for (const Element& element : value.as_document()) visit(element.value);
    } else {
      visit(value);
    }
  }
}

Value accumulate(const Call& call) {
  Accumulation accumulation(call, 1);
  for_each_operand(call, call.size(), [&](Value value) { accumulation.add(value); });
  return accumulation.finish();
}

Value merge_objects(const Call& call) {
  Accumulation accumulation(call, 1);
  for_each_operand(call, call.size(), [&](Value value) {
    if (!value.is_nullish()) accumulation.add(call.document(value, 40400));
  });
  return accumulation.finish();
}

Value accumulate_n(const Call& call) {
  const Value n = call.evaluate(0);
  const std::int64_t count = call.coerce_to_long(call.number(n, 5787902));
  call.int64(n, 5787903);
  if (count <= 0) call.reject(5787908, "a positive n", n);
  Accumulation accumulation(call, count);
  for (const Element& element : call.array(call.evaluate(1), 5788200)) {
    accumulation.add(element.value);
  }
  return accumulation.finish();
}

NodePtr parse_n(const Operator& self, Value spec, Parser& parser) {
  const auto [input, n] = read_input_and_n(self.name, spec);
  Arguments arguments;
  arguments.push_back(parser.parse(n));
  arguments.push_back(parser.parse(input));
  return make_call(self, std::move(arguments), parser);
}

// The arguments are the input and the fractions. All the numbers are at hand, so this is exact.
Value percentiles(const Call& call) {
  std::vector<double> numbers;
  for_each_operand(call, 1, [&](Value value) {
    if (value.is_number() && !value.is_nan()) numbers.push_back(value.to_double());
  });
  std::ranges::sort(numbers);
  Builder results;
  for (std::size_t index = 1; index < call.size(); ++index) {
    const double fraction = call.evaluate(index).as_double();
    results.push(numbers.empty() ? Value::null()
                                 : numbers[quantile_rank(fraction, std::ssize(numbers))]);
  }
  return call.frame.keep_array(results);
}

Value median(const Call& call) { return percentiles(call).as_document().front().value; }

template <int kCodeIfNotObject>
NodePtr parse_percentiles(const Operator& self, Value spec, Parser& parser) {
  if (!spec.is_document()) fail(ErrorCode{kCodeIfNotObject}, "{} takes an object", self.name);
  const AccumulatorArguments given =
      read_accumulator_arguments(find_accumulator(self.name), spec, parser.environment());
  Arguments arguments;
  arguments.push_back(parser.parse(given.input));
  for (const double fraction : given.fractions) arguments.push_back(make_literal(fraction));
  return make_call(self, std::move(arguments), parser);
}

constexpr Operator kOperators[] = {
    {"$avg", accumulate},
    {"$max", accumulate},
    {"$mergeObjects", merge_objects},
    {"$min", accumulate},
    {"$stdDevPop", accumulate},
    {"$stdDevSamp", accumulate},
    {"$sum", accumulate},
    {.name = "$firstN", .evaluate = accumulate_n, .parse = parse_n},
    {.name = "$lastN", .evaluate = accumulate_n, .parse = parse_n},
    {.name = "$maxN", .evaluate = accumulate_n, .parse = parse_n},
    {.name = "$median", .evaluate = median, .parse = parse_percentiles<7436201>},
    {.name = "$percentile", .evaluate = percentiles, .parse = parse_percentiles<7436200>},
    {.name = "$minN", .evaluate = accumulate_n, .parse = parse_n},
};

}  // namespace

std::span<const Operator> accumulating_operators() { return kOperators; }

}  // namespace ostraca::query
