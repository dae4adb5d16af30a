#pragma once

#include "proto/document.h"

namespace ostraca::query {

// Throws unless each element has one field, which is the name of a stage. It parses none of them.
void require_known_stages(DocumentView array);

}  // namespace ostraca::query
