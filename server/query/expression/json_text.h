#pragma once

#include <string>
#include <string_view>

#include "server/query/expression/frame.h"

// Plain JSON, in which no field name has a special meaning. Both throw Error(ConversionFailure).
namespace ostraca::query {

// A value that JSON has no type for is written as the string that $toString gives.
std::string write_json(Value value, Frame& frame);

// Strict, and safe for a client's input. Of two fields with one name, the last gives the value.
Value read_json(std::string_view text, Frame& frame);

}  // namespace ostraca::query
