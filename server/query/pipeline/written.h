#pragma once

#include <span>
#include <string_view>

#include "proto/document.h"
#include "proto/function_ref.h"

// Questions about a stage, filter or expression as it is written.
namespace ostraca::query {

// "$a.b", and not a variable.
bool is_field_path(Value expression);
// An operator that needs the planner's scan, and so more than the document.
bool is_scan_operator(std::string_view name);
bool is_random_operator(std::string_view name);

// The rest look at every depth, and into literals too, so they err towards true.
bool any_element(Value written, FunctionRef<bool(const Element&)> test);
bool mentions(Value written, std::span<const std::string_view> operators);
bool needs_scan(Value written);
// Whether it may give another result each time that it runs on the same document.
bool may_be_random(Value written);

}  // namespace ostraca::query
