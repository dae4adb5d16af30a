// How alike two vectors are.
#include <cmath>

#include "server/query/expression/conversion.h"
#include "server/query/expression/operator.h"

namespace ostraca::query {
namespace {

enum Argument : std::uint8_t { kLeft, kRight, kScore };

// Sums over the pairs of elements.
struct Sums {
  double products = 0;
  double left_squares = 0;
  double right_squares = 0;
  double squared_differences = 0;
};

// A score is greater the more alike the vectors are, and from 0 to 1 for those of length 1.
double dot_product(const Sums& sums, bool as_score) {
  return as_score ? (1 + sums.products) / 2 : sums.products;
}

double cosine(const Sums& sums, bool as_score) {
  const double lengths = std::sqrt(sums.left_squares) * std::sqrt(sums.right_squares);
  return dot_product({.products = lengths == 0 ? 0 : sums.products / lengths}, as_score);
}

double euclidean(const Sums& sums, bool as_score) {
  const double distance = std::sqrt(sums.squared_differences);
  return as_score ? 1 / (1 + distance) : distance;
}

std::vector<double> coordinates(const Call& call, Value vector, int code_if_not_number) {
  const bool is_packed =
      vector.type() == Type::kBinary && vector.as_binary().subtype == kVectorSubtype;
  if (is_packed) vector = vector_to_array(vector, std::endian::little, call.frame);
  std::vector<double> numbers;
  for (const auto& [index, value] : call.array(vector, 10413200)) {
    if (is_packed && value.type() == Type::kBool) {
      numbers.push_back(value.as_bool() ? 1 : 0);
    } else {
      numbers.push_back(call.number(value, code_if_not_number).to_double());
    }
  }
  return numbers;
}

template <double (*kMeasure)(const Sums&, bool)>
Value similarity(const Call& call) {
  const Value first = call.evaluate(kLeft);
  const Value second = call.evaluate(kRight);
  if (first.is_nullish() || second.is_nullish()) return Value::null();
  const std::vector<double> left = coordinates(call, first, 10413203);
  const std::vector<double> right = coordinates(call, second, 10413204);
  if (left.size() != right.size()) {
    fail(ErrorCode{10413202}, "{} needs two vectors of the same size", call.name);
  }
  Sums sums;
  for (std::size_t index = 0; index < left.size(); ++index) {
    const double difference = left[index] - right[index];
    sums.products += left[index] * right[index];
    sums.left_squares += left[index] * left[index];
    sums.right_squares += right[index] * right[index];
    sums.squared_differences += difference * difference;
  }
  return kMeasure(sums, call.evaluate(kScore).truthy());
}

NodePtr parse_similarity(const Operator& self, Value spec, Parser& parser) {
  static constexpr Signature kNamed{10413208, 10413207, {{{"vectors", 10413209}, {"score"}}}};
  Value vectors = spec;
  Value score;
  if (!spec.is_array()) {
    const auto given = kNamed.read(self.name, spec);
    vectors = given[0];
    score = given[1];
  }
  if (!vectors.is_array())
    fail(ErrorCode{10413205}, "The vectors of {} must be an array", self.name);
  if (!score.is_missing() && score.type() != Type::kBool) {
    fail(ErrorCode{10413206}, "The score of {} must be a boolean", self.name);
  }
  Arguments arguments = parse_listed_arguments(self, vectors, parser);
  if (arguments.size() != 2) fail(ErrorCode{10413209}, "{} takes exactly two vectors", self.name);
  arguments.push_back(make_literal(score.truthy()));
  return make_call(self, std::move(arguments), parser);
}

constexpr Operator kOperators[] = {
    {.name = "$similarityCosine",
     .evaluate = similarity<cosine>,
     .parse = parse_similarity,
     .unstable = true},
    {.name = "$similarityDotProduct",
     .evaluate = similarity<dot_product>,
     .parse = parse_similarity,
     .unstable = true},
    {.name = "$similarityEuclidean",
     .evaluate = similarity<euclidean>,
     .parse = parse_similarity,
     .unstable = true},
};

}  // namespace

std::span<const Operator> similarity_operators() { return kOperators; }

}  // namespace ostraca::query
