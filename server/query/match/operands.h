#pragma once

#include "server/query/match/predicate.h"

// Checks and prepares the operands of the match operators that have more than a value to compare.
namespace ostraca::query {

Pattern parse_pattern(Regex source);
// $regex with the $options beside it, out of a field's document of operators.
Pattern parse_pattern_with_options(Value regex, DocumentView operators);
Modulo parse_modulo(Value operand);
TypeSet parse_types(Value operand);
BitPositions parse_bit_positions(const Element& operand);
std::int32_t parse_array_size(Value operand);

// Empty unless the value is a number whose whole part fits a long.
std::optional<std::int64_t> truncate_to_long(Value value);

}  // namespace ostraca::query
