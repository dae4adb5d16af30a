#pragma once

#include <string_view>

namespace ostraca::query::text {

// The words that are too common to index, in lower case, each followed by a space.
std::string_view stop_words_of(std::string_view language);

}  // namespace ostraca::query::text
