#include "server/query/expression/names.h"

#include "proto/error.h"

namespace ostraca::query {
namespace {

bool is_lower(char c) { return (c >= 'a' && c <= 'z') || (c & 0x80) != 0; }
bool is_letter(char c) { return is_lower(c) || (c >= 'A' && c <= 'Z'); }

}  // namespace

void require_field_name(std::string_view name) {
  if (name.empty()) fail(ErrorCode{15998}, "FieldPath field names may not be empty strings.");
  if (name.front() == '$' && !is_reference_field(name)) {
    fail(ErrorCode{16410}, "FieldPath field names may not start with '$', given '{}'.", name);
  }
  for (const char c : name) {
    if (c == '\0') fail(ErrorCode{16411}, "FieldPath field names may not contain a null byte.");
    if (c == '.') {
      fail(ErrorCode{16412}, "FieldPath field names may not contain '.', given '{}'.", name);
    }
  }
}

FieldPath parse_field_path(std::string_view dotted) {
  if (dotted.empty()) fail(ErrorCode{40352}, "A field path may not be empty.");
  if (dotted.back() == '.') fail(ErrorCode{40353}, "FieldPath must not end with a '.'.");
  FieldPath path(dotted);
  for (std::size_t depth = 0; depth < path.size(); ++depth) require_field_name(path[depth]);
  return path;
}

void require_readable_variable_name(std::string_view name) {
  if (name.empty()) fail(ErrorCode::kFailedToParse, "empty variable names are not allowed");
  if (!is_letter(name.front())) {
    fail(ErrorCode::kFailedToParse, "the variable name '{}' must start with a letter", name);
  }
  for (const char c : name) {
    if (is_letter(c) || (c >= '0' && c <= '9') || c == '_') continue;
    fail(ErrorCode::kFailedToParse, "the variable name '{}' has an invalid character", name);
  }
}

void require_variable_name(std::string_view name) {
  require_readable_variable_name(name);
  if (!is_lower(name.front()) && name != "CURRENT") {
    fail(ErrorCode::kFailedToParse, "the variable name '{}' must start in lower case", name);
  }
}

}  // namespace ostraca::query
