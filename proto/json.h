#pragma once

#include <string>
#include <string_view>

#include "proto/document.h"

namespace ostraca {

// Extended JSON, for tests and tools; it does not bound nesting, so never for a client's input.
// Throws Error(FailedToParse).
Document parse_json(std::string_view json);

// Relaxed Extended JSON.
std::string to_json(DocumentView document);

// A value as error messages and explain show it: { a: "x", b: [ 1, 2.5 ] }. Long ones are cut.
std::string describe(Value value);

}  // namespace ostraca
