#pragma once

#include <cstdint>
#include <optional>

#include "proto/arena.h"

// Arithmetic on BSON numbers. A result has the wider type of its operands, in the order int, long,
// double, decimal; an int that overflows becomes a long, and a long a double (which $inc and $mul
// refuse). The arena is used only for a decimal.
namespace ostraca::query {

Type wider_type(Type left, Type right);

Value add_numbers(Value left, Value right, Arena& arena);
Value subtract_numbers(Value left, Value right, Arena& arena);
Value multiply_numbers(Value left, Value right, Arena& arena);

inline Value decimal_value(Decimal number, Arena& arena) { return arena.copy(Value(number)); }

// The total of many numbers. Integers are summed exactly, and doubles with twice their precision,
// so that the order of the terms hardly ever shows.
class Sum {
 public:
  void add(Value number) {
    if (number.type() == Type::kInt) {
      integers_ += number.as_long();
    } else {
      add_wide(number);
    }
  }
  void add_ints(std::int64_t total) { integers_ += total; }  // As the ints themselves would be.
  Value total(Arena& arena) const;
  Value mean(std::int64_t count, Arena& arena) const;  // A double or a decimal.

  // Carries a sum to another node with nothing lost.
  void save(Builder& out) const;
  void add_saved(DocumentView saved);

 private:
  void add_wide(Value number);
  void add_double(double number);
  double to_double() const;
  Decimal to_decimal() const;

  __int128 integers_ = 0;
  double doubles_ = 0;
  double compensation_ = 0;  // What rounding has dropped from doubles_.
  Decimal decimals_;
  Type type_ = Type::kInt;
};

}  // namespace ostraca::query
