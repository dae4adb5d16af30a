#pragma once

#include <string_view>

#include "proto/document.h"
#include "proto/limits.h"

namespace ostraca {

// Checks the document that `bytes` starts with: structure, UTF-8 and nesting. It does not recurse.
// Throws Error(InvalidBSON), or Error(Overflow) for nesting.
DocumentView validate_document(std::string_view bytes, int max_nesting = kMaxNesting);

// Whether a valid document has more than this many levels, counting itself.
bool nests_deeper_than(DocumentView document, int levels);

bool is_valid_utf8(std::string_view text);

}  // namespace ostraca
