#pragma once

#include <cstddef>
#include <string_view>

#include "proto/scalars.h"
#include "server/query/regex.h"

namespace ostraca::query {

// As std::string_view::find, but in linear time whatever the two hold.
std::size_t find_text(std::string_view text, std::string_view wanted, std::size_t from = 0);

// Compiles the pattern of an operator, unless this thread lately did.
CompiledRegex cached_regex(Regex regex);

}  // namespace ostraca::query
