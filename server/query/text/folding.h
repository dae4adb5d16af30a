#pragma once

#include <string>
#include <string_view>

#include "proto/function_ref.h"
#include "server/query/text/language.h"

// Cutting text into words, and making of each word the term that is indexed and sought.
namespace ostraca::query::text {

struct Sensitivity {
  bool to_case = false;
  bool to_diacritics = false;
};

bool is_ascii_caseless_equal(std::string_view left, std::string_view right);

// Without the distinctions that do not count.
std::string fold(std::string_view text, const Language& language, Sensitivity sensitivity);

// Visits the stem of each word that is not a stop word. It lasts only for the call.
void for_each_term(std::string_view text, const Language& language, Sensitivity sensitivity,
                   FunctionRef<void(std::string_view)> visit);

}  // namespace ostraca::query::text
