#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "proto/error.h"
#include "proto/function_ref.h"
#include "server/query/expression/node.h"

// What an operator is written with. Each family's file has its functions and a table of them.
namespace ostraca::query {

// One application of an operator. Arguments are evaluated on request, so that an operator decides
// which of them run, and in what order.
struct Call {
  std::string_view name;
  std::span<const NodePtr> arguments;  // Null for an optional one that was not given.
  Frame& frame;

  std::size_t size() const { return arguments.size(); }
  bool has(std::size_t index) const { return index < size() && arguments[index] != nullptr; }
  // Missing if the argument was not given.
  Value evaluate(std::size_t index) const {
    if (!has(index)) return {};
    const Value value = arguments[index]->evaluate(frame);
    frame.spend(value.bytes().size());
    return value;
  }
  Value evaluate_or(std::size_t index, Value fallback) const {
    return has(index) ? evaluate(index) : fallback;
  }

  // The result of the attempt, or else, if it fails to convert a value, that argument if given.
  Value or_on_error(std::size_t index, FunctionRef<Value()> attempt) const;

  // Throws "$name needs <expected>, but got <found>".
  [[noreturn]] void reject(int code, std::string_view expected, Value found) const;
  // Each returns the value as that type, or rejects it with the code.
  DocumentView array(Value value, int code) const {
    if (!value.is_array()) reject(code, "an array", value);
    return value.as_document();
  }
  DocumentView document(Value value, int code) const {
    if (!value.is_document()) reject(code, "an object", value);
    return value.as_document();
  }
  std::string_view string(Value value, int code) const {
    if (!value.is_string()) reject(code, "a string", value);
    return value.as_string();
  }
  Value number(Value value, int code) const {
    if (!value.is_number()) reject(code, "a number", value);
    return value;
  }
  std::int32_t int32(Value value, int code) const;  // Any number that is whole and fits.
  std::int64_t int64(Value value, int code) const;
  // Truncates a double, and rejects one that is NaN or out of range. Rounds a decimal, and gives
  // the least long for such a one.
  std::int64_t coerce_to_long(Value number) const;
  template <class Row, std::size_t kRows>
  const Row& row_named(const Row (&table)[kRows], std::string_view wanted, int code) const {
    for (const Row& row : table) {
      if (row.name == wanted) return row;
    }
    fail(ErrorCode{code}, "{} does not know '{}'", name, wanted);
  }
};

// The optional third and fourth arguments of the $indexOf... operators.
struct SearchRange {
  std::size_t start;
  std::size_t stop;
};
SearchRange read_search_range(const Call& call, int code_if_not_whole, int code_if_negative);

struct Parameter {
  std::string_view name;
  int code_if_absent = 0;  // Zero for an optional one.
};

// Arguments that are given by name, as in {$trim: {input: ..., chars: ...}}.
struct Signature {
  static constexpr std::size_t kMaxParameters = 11;

  int code_if_not_object;
  int code_if_unknown;
  std::array<Parameter, kMaxParameters> parameters;

  // The unparsed arguments in the order of the parameters, with missing for those not given.
  std::array<Value, kMaxParameters> read(std::string_view operator_name, Value spec) const;
};

struct Arity {
  static constexpr std::size_t kAny = ~std::size_t{0};

  std::size_t least = 0;
  std::size_t most = kAny;
};

using Arguments = std::vector<NodePtr>;

// Its arguments are read by `parse` if there is one, else by `signature`, and else as a list.
struct Operator {
  std::string_view name;
  Value (*evaluate)(const Call& call);
  Arity arity;
  const Signature* signature = nullptr;
  NodePtr (*parse)(const Operator& self, Value spec, Parser& parser) = nullptr;
  bool varies = false;    // Equal arguments may give different results.
  bool unstable = false;  // It is not in version 1 of the Stable API.
  // If it reads only some elements of the array that is its first argument: which, given the values
  // of the others, if those are constant ints.
  ArrayWindow (*window)(std::span<const std::int32_t> others) = nullptr;
};

NodePtr parse_operator(std::string_view name, Value spec, Parser& parser);

// For an operator's own parser: the two usual ways to read arguments, and the node made of them,
// which is folded if they are all literals.
Arguments parse_listed_arguments(const Operator& self, Value spec, Parser& parser);
Arguments parse_named_arguments(const Operator& self, Value spec, Parser& parser);
NodePtr make_call(const Operator& self, Arguments arguments, const Parser& parser);
NodePtr parse_whole_argument(const Operator& self, Value spec, Parser& parser);  // Even an array.
bool all_literal(const Arguments& arguments);

std::span<const Operator> accumulating_operators();
std::span<const Operator> arithmetic_operators();
std::span<const Operator> array_operators();
std::span<const Operator> binding_operators();
std::span<const Operator> conversion_operators();
std::span<const Operator> date_operators();
std::span<const Operator> date_arithmetic_operators();
std::span<const Operator> hash_operators();
std::span<const Operator> logic_operators();
std::span<const Operator> math_operators();
std::span<const Operator> meta_operators();
std::span<const Operator> object_operators();
std::span<const Operator> regex_operators();
std::span<const Operator> set_operators();
std::span<const Operator> similarity_operators();
std::span<const Operator> sort_operators();
std::span<const Operator> split_operators();
std::span<const Operator> string_operators();
std::span<const Operator> varying_operators();

}  // namespace ostraca::query
