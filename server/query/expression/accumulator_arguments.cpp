// How each accumulator is written.
#include "server/query/expression/accumulator.h"
#include "server/query/expression/operator.h"

namespace ostraca::query {
namespace {

constexpr int kUnknownField = 40415;
constexpr int kMissingField = 40414;

constexpr Signature kSorted{5788001, 5788002, {{{"output", 5788004}, {"sortBy", 5788005}}}};
constexpr Signature kSortedAndN{
    5788001, 5788002, {{{"output", 5788004}, {"sortBy", 5788005}, {"n", 5788003}}}};
constexpr Signature kMedian{
    7436100, kUnknownField, {{{"input", kMissingField}, {"method", kMissingField}}}};
constexpr Signature kPercentile{
    7429703,
    kUnknownField,
    {{{"input", kMissingField}, {"method", kMissingField}, {"p", kMissingField}}}};

std::vector<double> read_fractions(Value spec, const Environment& environment) {
  constexpr std::string_view kRule = "The 'p' of $percentile must be";
  const NodePtr node = Parser(environment).parse(spec);
  const std::optional<Value> list = node->constant();
  if (!list) fail(ErrorCode{7750300}, "{} a constant", kRule);
  if (!list->is_array() || list->as_document().empty()) {
    fail(ErrorCode{7750301}, "{} an array that is not empty", kRule);
  }
  std::vector<double> fractions;
  for (const auto& [index, number] : list->as_document()) {
    if (!number.is_number()) fail(ErrorCode{7750302}, "{} an array of numbers", kRule);
    const double fraction = fractions.emplace_back(number.to_double());
    if (!(fraction >= 0 && fraction <= 1)) fail(ErrorCode{7750303}, "{} from 0 to 1", kRule);
  }
  return fractions;
}

AccumulatorArguments read_quantiles(const Signature& signature, std::string_view name, Value spec,
                                    const Environment& environment) {
  const auto given = signature.read(name, spec);
  const Value method = given[1];
  if (!method.is_string())
    fail(ErrorCode::kTypeMismatch, "The method of {} must be a string", name);
  if (method.as_string() != "approximate") {
    fail(ErrorCode::kBadValue, "The method of {} must be 'approximate'", name);
  }
  if (given[2].is_missing()) return {.input = given[0], .fractions = {0.5}};
  return {.input = given[0], .fractions = read_fractions(given[2], environment)};
}

}  // namespace

InputAndN read_input_and_n(std::string_view name, Value spec) {
  const int code_if_not_object = name == "$minN" || name == "$maxN" ? 5787900 : 5787801;
  const Signature signature{code_if_not_object, 5787901, {{{"n", 5787906}, {"input", 5787907}}}};
  const auto given = signature.read(name, spec);
  return {.input = given[1], .n = given[0]};
}

AccumulatorArguments read_accumulator_arguments(const AccumulatorType& type, Value spec,
                                                const Environment& environment) {
  switch (type.syntax) {
    case AccumulatorSyntax::kExpression: break;
    case AccumulatorSyntax::kEmpty:
      if (!spec.is_document() || !spec.as_document().empty()) {
        fail(ErrorCode::kTypeMismatch, "{} takes no arguments: give it {{}}", type.name);
      }
      return {.input = 1};
    case AccumulatorSyntax::kInputAndN: {
      const auto [input, n] = read_input_and_n(type.name, spec);
      return {.input = input, .n = n};
    }
    case AccumulatorSyntax::kSorted:
    case AccumulatorSyntax::kSortedAndN: {
      const Signature& signature =
          type.syntax == AccumulatorSyntax::kSorted ? kSorted : kSortedAndN;
      const auto given = signature.read(type.name, spec);
      return {.input = given[0], .n = given[2], .order = given[1]};
    }
    case AccumulatorSyntax::kMedian: return read_quantiles(kMedian, type.name, spec, environment);
    case AccumulatorSyntax::kPercentile:
      return read_quantiles(kPercentile, type.name, spec, environment);
  }
  return {.input = spec};
}

}  // namespace ostraca::query
