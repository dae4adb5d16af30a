#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "proto/scalars.h"

// Bytes to and from text. A reader gives nothing for text that is not of its form.
namespace ostraca::query {

std::string to_base64(std::string_view bytes);
std::string to_base64_url(std::string_view bytes);  // Without padding.
std::string to_upper_hex(std::string_view bytes);

std::optional<std::string> from_base64(std::string_view text);
std::optional<std::string> from_base64_url(std::string_view text);  // Padding is optional.
std::optional<std::string> from_uuid_text(std::string_view text);

}  // namespace ostraca::query
