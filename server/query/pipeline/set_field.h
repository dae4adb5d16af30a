#pragma once

#include <utility>

#include "server/query/field_path.h"

namespace ostraca::query {

// Copies a document's fields with the value at a path replaced, or removed if it is missing.
// Whatever lies on the way and is not a document becomes one.
inline void copy_with_field(DocumentView document, const FieldPath& path, Value value, Builder& out,
                            std::size_t depth = 0) {
  const std::string_view name = path[depth];
  const auto write = [&](Value old) {
    if (depth + 1 == path.size()) {
      out.add(name, value);
      return;
    }
    const DocumentView inner = old.is_document() ? old.as_document() : DocumentView();
    copy_with_field(inner, path, value, out.open_document(name), depth + 1);
    out.close();
  };
  bool written = false;
  for (auto field = document.begin(); field != document.end(); ++field) {
    if (field->name == name && !std::exchange(written, true)) {
      write(field->value);
    } else {
      out.add_raw(field.raw());
    }
  }
  if (!written) write({});
}

}  // namespace ostraca::query
