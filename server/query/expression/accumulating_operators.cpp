// The accumulators that are also operators, over their arguments or over one array.
#include "server/query/expression/accumulator.h"
#include "server/query/expression/expression.h"
#include "server/query/expression/operator.h"

namespace ostraca::query {
namespace {

class Accumulation {
 public:
  Accumulation(const Call& call, std::int64_t n)
      : frame_(call.frame),
        memory_(call.name, kMaxEvaluationBytes, ErrorCode::kExceededMemoryLimit),
        state_(find_accumulator(call.name).create({frame_.collator(), memory_, n})) {}

  void add(Value value) { state_->add(value, {}); }
  void add_elements(DocumentView array) {
    for (const Element& element : array) add(element.value);
  }
  Value finish() { return frame_.keep(state_->result(frame_.arena())); }

 private:
  Frame& frame_;
  MemoryBudget memory_;
  std::unique_ptr<Accumulator> state_;
};

Value accumulate(const Call& call) {
  Accumulation accumulation(call, 1);
  for (std::size_t index = 0; index < call.size(); ++index) {
    const Value value = call.evaluate(index);
    if (call.size() == 1 && value.is_array()) {
      accumulation.add_elements(value.as_document());
    } else {
      accumulation.add(value);
    }
  }
  return accumulation.finish();
}

Value accumulate_n(const Call& call) {
  const Value n = call.evaluate(0);
  const std::int64_t count = call.int64(call.within_long(call.number(n, 5787902)), 5787903);
  if (count <= 0) call.reject(5787908, "a positive n", n);
  Accumulation accumulation(call, count);
  accumulation.add_elements(call.array(call.evaluate(1), 5788200));
  return accumulation.finish();
}

NodePtr parse_n(const Operator& self, Value spec, Parser& parser) {
  const auto [input, n] = read_input_and_n(self.name, spec);
  Arguments arguments;
  arguments.push_back(parser.parse(n));
  arguments.push_back(parser.parse(input));
  return make_call(self, std::move(arguments), parser);
}

constexpr Operator kOperators[] = {
    {"$avg", accumulate},
    {"$max", accumulate},
    {"$mergeObjects", accumulate},
    {"$min", accumulate},
    {"$stdDevPop", accumulate},
    {"$stdDevSamp", accumulate},
    {"$sum", accumulate},
    {.name = "$firstN", .evaluate = accumulate_n, .parse = parse_n},
    {.name = "$lastN", .evaluate = accumulate_n, .parse = parse_n},
    {.name = "$maxN", .evaluate = accumulate_n, .parse = parse_n},
    {.name = "$minN", .evaluate = accumulate_n, .parse = parse_n},
};

}  // namespace

std::span<const Operator> accumulating_operators() { return kOperators; }

}  // namespace ostraca::query
