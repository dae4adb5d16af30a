#pragma once

#include <string_view>

#include "proto/document.h"

namespace ostraca::query {

// Moves past a value without decoding it.
inline const char* skip_value(Type type, const char* at) {
  switch (type) {
    case Type::kInt: return at + sizeof(std::int32_t);
    case Type::kDouble:
    case Type::kLong:
    case Type::kDate: return at + sizeof(std::int64_t);
    case Type::kString: return at + sizeof(std::uint32_t) + load<std::uint32_t>(at);
    case Type::kDocument:
    case Type::kArray: return at + load<std::uint32_t>(at);
    default: Value::read(type, at); return at;
  }
}

// As document[name], for the loops that do little else: it compares each name while looking for
// its end, and decodes only the value that it finds. The name must not hold a NUL.
inline Value find_field(DocumentView document, std::string_view name) {
  const char* at = document.data() + sizeof(std::uint32_t);
  while (*at != '\0') {
    const auto type = static_cast<Type>(*at++);
    std::size_t same = 0;
    while (same < name.size() && at[same] == name[same]) ++same;
    at += same;
    if (same == name.size() && *at == '\0') return Value::read(type, ++at);
    while (*at != '\0') ++at;
    at = skip_value(type, at + 1);
  }
  return {};
}

}  // namespace ostraca::query
