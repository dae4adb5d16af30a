#pragma once

#include "server/query/match/predicate.h"

// Turns filters into predicates, as written: the results are still to be normalised.
namespace ostraca::query {

struct Environment;

// Where a filter stands. Only a query may use the operators that read the whole document, and
// only that of a scan may use those of searches.h.
enum class FilterPlace : std::uint8_t { kScan, kQuery, kElemMatch, kUpdate, kValidator };

Predicate parse_predicate(DocumentView filter, const Environment& environment, FilterPlace place);

// What follows a field's name in a filter: a value, a regular expression, or operators.
Predicate parse_condition(Value condition, const Environment& environment, FilterPlace place);

// "$gt" for Test::kGreater. Not for the logical tests or $elemMatch.
std::string_view operator_name(Test test);

// Whether this is a document that starts with an operator such as $gt or $in. $not does not count.
bool starts_with_field_operator(Value value);

// Whether {field: condition} asks for equality with the condition itself.
bool is_plain_value(Value condition);

}  // namespace ostraca::query
