#include "server/http/message.h"

#include <algorithm>
#include <charconv>

#include "proto/error.h"
#include "proto/hex.h"
#include "proto/validate.h"

namespace ostraca::http {
namespace {

// Empty if an escape is malformed.
std::optional<std::string> decode_form_text(std::string_view text) {
  std::string decoded;
  for (std::size_t at = 0; at < text.size(); ++at) {
    if (text[at] != '%') {
      decoded += text[at] == '+' ? ' ' : text[at];
      continue;
    }
    const std::optional<std::string> byte = from_hex(text.substr(at + 1, 2));
    if (!byte || byte->size() != 1) return std::nullopt;
    decoded += *byte;
    at += 2;
  }
  return decoded;
}

}  // namespace

std::optional<std::string> Request::parameter(std::string_view name) const {
  const std::string prefix = std::string(name) + '=';
  for (std::size_t start = 0; start < query.size();) {
    const std::size_t end = std::min(query.find('&', start), query.size());
    const std::string_view pair = std::string_view(query).substr(start, end - start);
    start = end + 1;
    if (!pair.starts_with(prefix)) continue;
    std::optional<std::string> value = decode_form_text(pair.substr(prefix.size()));
    if (value && is_valid_utf8(*value) && value->find('\0') == std::string::npos) return value;
    fail(ErrorCode::kBadValue, "The parameter {} is not well-formed text", name);
  }
  return std::nullopt;
}

std::optional<int> Request::number(std::string_view name, int most) const {
  const std::optional<std::string> text = parameter(name);
  if (!text) return std::nullopt;
  int value = 0;
  const char* end = text->data() + text->size();
  const auto result = std::from_chars(text->data(), end, value);
  if (result.ec == std::errc() && result.ptr == end && value >= 0 && value <= most) return value;
  fail(ErrorCode::kBadValue, "The parameter {} must be a whole number from 0 to {}", name, most);
}

}  // namespace ostraca::http
