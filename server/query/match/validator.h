#pragma once

#include "proto/document.h"

namespace ostraca::query {

// Throws what create and collMod answer to a filter that cannot be a collection's validator.
void check_validator(DocumentView validator);

}  // namespace ostraca::query
