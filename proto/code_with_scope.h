#pragma once

#include "proto/document.h"

namespace ostraca {

// The parts of a value of Type::kCodeWithScope.
struct CodeWithScope {
  explicit CodeWithScope(Value value) {
    const char* at = value.bytes().data() + sizeof(std::uint32_t);
    code = Value::read(Type::kString, at).as_string();
    scope = DocumentView(at);
  }

  std::string_view code;
  DocumentView scope;
};

}  // namespace ostraca
