#pragma once

#include "server/query/expression/frame.h"

// Extended JSON as values, not text: each type that JSON lacks is an object such as {$oid: "..."}.
namespace ostraca::query {

// The relaxed form keeps finite numbers as they are, and writes the usual dates as text.
Value to_extended_json(Value value, bool relaxed, Frame& frame);

// Reads either form. Throws Error(ConversionFailure).
Value from_extended_json(Value value, Frame& frame);

}  // namespace ostraca::query
