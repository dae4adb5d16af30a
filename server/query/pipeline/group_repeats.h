#pragma once

#include <string_view>
#include <vector>

#include "proto/document.h"

namespace ostraca::query {

// Stage::ignores_repeats_of() for a $group that has been parsed from this spec.
std::vector<std::string_view> repeats_ignored_by_group(DocumentView spec, bool sorted);

}  // namespace ostraca::query
