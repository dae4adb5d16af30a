#include "server/query/expression/number_run.h"

#include <algorithm>
#include <cmath>

namespace ostraca::query {
namespace {

Value integer_of_type(std::int64_t number, Type type) {
  if (type == Type::kInt) return static_cast<std::int32_t>(number);
  return type == Type::kDate ? Value(Date{number}) : Value(number);
}

// Adds a term, and returns exactly what rounding has dropped.
double add_and_get_error(double& sum, double term) {
  const double before = sum;
  sum += term;
  const double taken = sum - before;
  return (before - (sum - taken)) + (term - taken);
}

}  // namespace

NumberRun summarize(std::span<const std::int64_t> integers, Type type) {
  std::int64_t min = integers.front();
  std::int64_t max = min;
  __int128 total = 0;
  for (const std::int64_t integer : integers) {
    min = std::min(min, integer);
    max = std::max(max, integer);
    total += integer;
  }
  NumberRun run{std::ssize(integers), integer_of_type(min, type), integer_of_type(max, type)};
  const auto narrow = static_cast<std::int64_t>(total);
  if (type != Type::kDate && narrow == total) run.total = {narrow, std::int64_t{0}};
  return run;
}

std::optional<NumberRun> summarize(std::span<const double> reals) {
  double min = reals.front();
  double max = min;
  double high = 0;
  double low = 0;
  double lost = 0;  // An infinity or an overflow makes it NaN.
  for (const double real : reals) {
    min = real < min ? real : min;
    max = real > max ? real : max;
    lost += std::abs(add_and_get_error(low, add_and_get_error(high, real)));
  }
  NumberRun run{std::ssize(reals), min, max};
  if (lost == 0) {
    run.total = {high, low};
  } else if (std::ranges::any_of(reals, [](double real) { return std::isnan(real); })) {
    return std::nullopt;
  }
  return run;
}

}  // namespace ostraca::query
