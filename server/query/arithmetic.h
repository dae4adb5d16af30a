#pragma once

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

}  // namespace ostraca::query
