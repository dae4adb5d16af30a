#pragma once

#include <string_view>

#include "server/query/field_path.h"

// The aggregation language's rules for names. Each requirement throws MongoDB's error.
namespace ostraca::query {

void require_field_name(std::string_view name);  // One component of a path.
FieldPath parse_field_path(std::string_view dotted);

bool is_operator_name(std::string_view name);  // Supported or not.

void require_variable_name(std::string_view name);           // One that a user defines.
void require_readable_variable_name(std::string_view name);  // That, or one of the system's.

}  // namespace ostraca::query
