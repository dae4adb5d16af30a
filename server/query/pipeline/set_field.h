#pragma once

#include "server/query/field_path.h"

namespace ostraca::query {

// What becomes of an array on the way to a field: it is replaced, or each element gets the field.
enum class Arrays : std::uint8_t { kReplace, kEnter };

// Copies a document's fields with the value at a path replaced, or removed if it is missing.
// Whatever else lies on the way and is not a document becomes one.
void copy_with_field(DocumentView document, const FieldPath& path, Value value, Builder& out,
                     Arrays arrays = Arrays::kReplace);

}  // namespace ostraca::query
