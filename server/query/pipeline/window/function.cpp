#include "server/query/pipeline/window/function.h"

#include <algorithm>
#include <utility>

#include "proto/decimal.h"
#include "proto/fields.h"
#include "server/query/expression/accumulator.h"
#include "server/query/expression/operator.h"
#include "server/query/pipeline/window/aggregate.h"
#include "server/query/pipeline/window/numbers.h"

namespace ostraca::query::window {
namespace {

constexpr int kMalformed = static_cast<int>(ErrorCode::kFailedToParse);

// Missing if the expression depends on the document.
OwnedValue constant_of(const FunctionSpec& spec, Value written) {
  return OwnedValue(spec.expression(written).constant().value_or(Value()));
}

void require_single_sort(const FunctionSpec& spec, int code) {
  if (spec.sort != nullptr && spec.sort->size() == 1) return;
  fail(ErrorCode{code}, "{} needs a sortBy of exactly one field", spec.name);
}

std::int64_t read_n(const FunctionSpec& spec, Value written) {
  const OwnedValue n = constant_of(spec, written);
  if (!n.get().is_number()) fail(ErrorCode{5787902}, "'n' must be a constant number");
  const std::optional<std::int64_t> count = n.get().to_exact_long();
  if (!count) fail(ErrorCode{5787903}, "'n' must be a whole number");
  if (*count <= 0) fail(ErrorCode{5787908}, "'n' must be positive");
  return *count;
}

void parse_input(const FunctionSpec& spec, Function& function) {
  function.input = spec.expression(spec.argument);
}

void parse_count(const FunctionSpec& spec, Function& function) {
  if (!spec.argument.identical(DocumentView())) spec.reject("{} as its argument");
  function.input = spec.expression(1);
}

void parse_growing(const FunctionSpec& spec, Function& function) {
  if (!function.bounds.only_grows()) {
    fail(ErrorCode{5461500}, "The window of {} must have no lower bound", spec.name);
  }
  parse_input(spec, function);
}

// For the functions that are written as the accumulator of that name is.
void parse_accumulator(const FunctionSpec& spec, Function& function) {
  auto [input, n, order, fractions] =
      read_accumulator_arguments(find_accumulator(spec.name), spec.argument, spec.environment);
  function.input = spec.expression(input);
  function.fractions = std::move(fractions);
  if (!n.is_missing()) function.n = read_n(spec, n);
  if (order.is_missing()) return;
  if (!order.is_document()) fail(ErrorCode{10065}, "sortBy must be an object");
  function.order.emplace(order.as_document(), function.collator);
}

void parse_scaler(const FunctionSpec& spec, Function& function) {
  if (!spec.argument.is_document()) fail(ErrorCode::kTypeMismatch, "{} takes an object", spec.name);
  const Fields fields(spec.argument.as_document(), spec.name);
  function.input = spec.expression(fields.allow_only({"input", "min", "max"}).required("input"));
  if (fields.has("min") != fields.has("max")) spec.reject("both min and max, or neither");
  function.least = constant_of(spec, fields.has("min") ? fields["min"] : 0);
  function.greatest = constant_of(spec, fields.has("max") ? fields["max"] : 1);
  if (!function.least.get().is_number() || !function.greatest.get().is_number() ||
      compare(function.least, function.greatest) >= 0) {
    spec.reject("constant numbers as min and max, with min the lesser");
  }
  const Value upper = function.bounds.upper;
  if (compare(function.bounds.lower, 0) > 0 || (upper.is_number() && compare(upper, 0) < 0)) {
    spec.reject("a window that holds the current document");
  }
}

void parse_integral(const FunctionSpec& spec, Function& function) {
  static constexpr Signature kOverAxis{kMalformed, kMalformed, {{{"input", kMalformed}, {"unit"}}}};
  const auto given = kOverAxis.read(spec.name, spec.argument);
  function.input = spec.expression(given[0]);
  if (const Value unit = given[1]; !unit.is_missing()) {
    if (!unit.is_string()) spec.reject("a string as its unit");
    function.unit_millis = TimeUnit(unit.as_string(), spec.environment).millis();
    if (function.unit_millis == 0) fail(ErrorCode{5490710}, "The unit must be a week or less");
  }
  require_single_sort(spec, kMalformed);
  function.axis = &spec.sort->paths().front();
}

void parse_derivative(const FunctionSpec& spec, Function& function) {
  parse_integral(spec, function);
  if (!spec.has_window) spec.reject("a window");
}

void parse_rank(const FunctionSpec& spec, Function& function) {
  if (!spec.argument.identical(DocumentView())) {
    fail(ErrorCode{5371603}, "{} takes {{}} as its argument", spec.name);
  }
  require_single_sort(spec, 5371602);
  function.order = *spec.sort;
}

// The first value of a window of one document.
void parse_shift(const FunctionSpec& spec, Function& function) {
  static constexpr Signature kShift{
      kMalformed, kMalformed, {{{"output", kMalformed}, {"by", kMalformed}, {"default"}}}};
  const auto given = kShift.read(spec.name, spec.argument);
  function.input = spec.expression(given[0]);
  const std::optional<std::int32_t> distance = to_exact_int(given[1]);
  if (!distance) spec.reject("a 32-bit integer as 'by'");
  function.bounds.lower = function.bounds.upper = OwnedValue(*distance);
  if (!given[2].is_missing()) {
    const Expression fallback = spec.expression(given[2]);
    if (!fallback.constant()) spec.reject("a constant as its default");
    function.fallback = OwnedValue(*fallback.constant());
  }
  if (spec.sort == nullptr) spec.reject("a sortBy");
}

void parse_moving_average(const FunctionSpec& spec, Function& function) {
  static constexpr Signature kAverage{
      kMalformed, kMalformed, {{{"input", kMalformed}, {"N"}, {"alpha"}}}};
  const auto given = kAverage.read(spec.name, spec.argument);
  const Value alpha = given[2];
  function.input = spec.expression(given[0]);
  if (spec.sort == nullptr) spec.reject("a sortBy");
  if (given[1].is_missing() == alpha.is_missing()) spec.reject("either N or alpha");
  if (!alpha.is_missing()) {
    if (compare(alpha, 0) <= 0 || compare(alpha, 1) >= 0) spec.reject("an alpha between 0 and 1");
    function.weight = OwnedValue(alpha);
    return;
  }
  const std::int64_t span = given[1].to_exact_long().value_or(0);
  if (span <= 0) spec.reject("a positive whole number as N");
  const Decimal divisor = decimal::add(decimal::from_long(span), decimal::from_long(1));
  function.weight = OwnedValue(decimal::divide(decimal::from_long(2), divisor));
}

void parse_linear_fill(const FunctionSpec& spec, Function& function) {
  parse_input(spec, function);
  require_single_sort(spec, 605001);
  function.axis = &spec.sort->paths().front();
}

template <auto kMake, auto... kOptions>
std::unique_ptr<Column> framed(const Function& function, MemoryBudget& memory) {
  return make_framed_column(function, memory, kMake(function, memory, kOptions...));
}

// The same, but a window that only grows is left to the accumulator of $group.
template <auto kMake, auto... kOptions>
std::unique_ptr<Column> sliding(const Function& function, MemoryBudget& memory) {
  if (function.bounds.only_grows()) return framed<make_accumulated>(function, memory);
  return framed<kMake, kOptions...>(function, memory);
}

using enum End;
using enum RankBy;
using enum Shape;

constexpr FunctionType kFunctionTypes[] = {
    {"$sum", parse_input, sliding<make_total, Total::kSum>},
    {"$count", parse_count, framed<make_total, Total::kSum>},
    {"$avg", parse_input, sliding<make_total, Total::kMean>},
    {"$stdDevPop", parse_input, sliding<make_deviation, Of::kPopulation>},
    {"$stdDevSamp", parse_input, sliding<make_deviation, Of::kSample>},
    {"$covariancePop", parse_input, framed<make_covariance, Of::kPopulation>},
    {"$covarianceSamp", parse_input, framed<make_covariance, Of::kSample>},
    {"$derivative", parse_derivative, framed<make_derivative>},
    {"$integral", parse_integral, framed<make_integral>},
    {"$median", parse_accumulator, framed<make_percentiles, kOne>},
    {"$percentile", parse_accumulator, framed<make_percentiles, kArray>},
    {"$minMaxScaler", parse_scaler, framed<make_scaler>},
    {"$min", parse_input, sliding<make_ranked, kValue, kHead, kOne>},
    {"$max", parse_input, sliding<make_ranked, kValueDescending, kHead, kOne>},
    {"$minN", parse_accumulator, framed<make_ranked, kValue, kHead, kArray>},
    {"$maxN", parse_accumulator, framed<make_ranked, kValueDescending, kHead, kArray>},
    {"$first", parse_input, sliding<make_outermost, kHead, kOne>},
    {"$last", parse_input, sliding<make_outermost, kTail, kOne>},
    {"$firstN", parse_accumulator, framed<make_outermost, kHead, kArray>},
    {"$lastN", parse_accumulator, framed<make_outermost, kTail, kArray>},
    {"$top", parse_accumulator, framed<make_ranked, kSortKey, kHead, kOne>},
    {"$bottom", parse_accumulator, framed<make_ranked, kSortKey, kTail, kOne>},
    {"$topN", parse_accumulator, framed<make_ranked, kSortKey, kHead, kArray>},
    {"$bottomN", parse_accumulator, framed<make_ranked, kSortKey, kTail, kArray>},
    {"$push", parse_input, framed<make_list, Items::kValues>},
    {"$concatArrays", parse_input, framed<make_list, Items::kElements>},
    {"$addToSet", parse_input, framed<make_set, Items::kValues>},
    {"$setUnion", parse_input, framed<make_set, Items::kElements>},
    {"$mergeObjects", parse_growing, framed<make_accumulated>},
    {"$shift", parse_shift, framed<make_outermost, kHead, kOne>, kMalformed},
    {"$rank", parse_rank, make_rank, 5371601},
    {"$denseRank", parse_rank, make_dense_rank, 5371601},
    {"$documentNumber", parse_rank, make_document_number, 5371601},
    {"$locf", parse_input, make_last_observation, kMalformed},
    {"$expMovingAvg", parse_moving_average, make_moving_average, kMalformed},
    {"$linearFill", parse_linear_fill, make_linear_fill, kMalformed},
};

const FunctionType& find_function_type(DocumentView spec) {
  for (const auto& [name, argument] : spec) {
    if (!name.starts_with('$')) continue;
    const auto* type = std::ranges::find(kFunctionTypes, name, &FunctionType::name);
    if (type != std::end(kFunctionTypes)) return *type;
    fail(ErrorCode::kFailedToParse, "There is no window function {}", name);
  }
  fail(ErrorCode::kFailedToParse, "Each output of $setWindowFields needs a window function");
}

}  // namespace

void FunctionSpec::reject(std::string_view need) const {
  fail(ErrorCode::kFailedToParse, "{} needs {}", name, need);
}

Sample::Sample(const Function& function, DocumentView document, Arena& scratch) {
  if (function.input) value = OwnedValue(function.input->evaluate(document, scratch));
  if (function.axis != nullptr) position = OwnedValue(function.axis->lookup(document));
  if (function.order) function.order->append_key(key, document);
}

Function parse_function(DocumentView spec, const SortPattern* sort,
                        const Environment& environment) {
  const FunctionType& type = find_function_type(spec);
  const bool takes_window = type.code_if_accompanied == 0;
  const bool has_window = takes_window && spec.has("window");
  if (spec.count() != (has_window ? 2 : 1)) {
    fail(ErrorCode{takes_window ? kMalformed : type.code_if_accompanied},
         "{} may have {} beside it", type.name, takes_window ? "only a window" : "nothing");
  }
  Function function{.type = &type, .collator = environment.collator};
  if (has_window) function.bounds = Bounds::parse(spec["window"], sort, environment);
  if (function.bounds.is_range) function.axis = &sort->paths().front();
  type.parse({type.name, spec[type.name], has_window, sort, environment}, function);
  return function;
}

}  // namespace ostraca::query::window
