#pragma once

#include <span>
#include <string_view>

#include "proto/document.h"
#include "proto/function_ref.h"

// Questions about a stage, filter or expression as it is written. They look at every depth, and
// into literals too, so they err towards true.
namespace ostraca::query {

bool any_element(Value written, FunctionRef<bool(const Element&)> test);
bool mentions(Value written, std::span<const std::string_view> operators);
bool is_random_operator(std::string_view name);
// Whether it may give another result each time that it runs on the same document.
bool may_be_random(Value written);

}  // namespace ostraca::query
