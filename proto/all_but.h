#pragma once

#include <string_view>

#include "proto/document.h"

namespace ostraca {

// As Builder::add_all(), without the fields of one name.
inline Builder& add_all_but(Builder& out, DocumentView document, std::string_view left_out) {
  for (const auto& [name, value] : document) {
    if (name != left_out) out.add(name, value);
  }
  return out;
}

inline Document all_but(DocumentView document, std::string_view left_out) {
  Builder out;
  return add_all_but(out, document, left_out).finish();
}

}  // namespace ostraca
