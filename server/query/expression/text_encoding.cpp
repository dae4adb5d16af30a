#include "server/query/expression/text_encoding.h"

#include <openssl/evp.h>

#include <algorithm>
#include <cctype>

#include "proto/hex.h"

namespace ostraca::query {
namespace {

constexpr std::size_t kGroupBytes = 3;
constexpr std::size_t kGroupDigits = 4;

// Runs EVP_EncodeBlock or EVP_DecodeBlock, whose result takes at most `room` bytes.
std::string transcode(int (*code)(unsigned char*, const unsigned char*, int), std::string_view from,
                      std::size_t room) {
  std::string to(room, '\0');
  const int size =
      code(reinterpret_cast<unsigned char*>(to.data()),
           reinterpret_cast<const unsigned char*>(from.data()), static_cast<int>(from.size()));
  to.resize(std::max(size, 0));
  return to;
}

std::string_view without_padding(std::string_view text) {
  return text.substr(0, text.find_last_not_of('=') + 1);
}

}  // namespace

std::string to_base64(std::string_view bytes) {
  return transcode(EVP_EncodeBlock, bytes, (bytes.size() / kGroupBytes + 2) * kGroupDigits);
}

std::string to_base64_url(std::string_view bytes) {
  std::string text = to_base64(bytes);
  text.resize(without_padding(text).size());
  std::ranges::replace(text, '+', '-');
  std::ranges::replace(text, '/', '_');
  return text;
}

std::string to_upper_hex(std::string_view bytes) {
  std::string text = to_hex(bytes);
  for (char& digit : text) digit = static_cast<char>(std::toupper(digit));
  return text;
}

std::optional<std::string> from_base64(std::string_view text) {
  const auto is_digit = [](unsigned char c) {
    return std::isalnum(c) != 0 || c == '+' || c == '/';
  };
  const std::string_view digits = without_padding(text);
  const std::size_t padding = text.size() - digits.size();
  if (text.size() % kGroupDigits != 0 || padding >= kGroupBytes ||
      !std::ranges::all_of(digits, is_digit)) {
    return std::nullopt;
  }
  std::string bytes = transcode(EVP_DecodeBlock, text, text.size());
  bytes.resize(text.size() / kGroupDigits * kGroupBytes - padding);
  return bytes;
}

std::optional<std::string> from_base64_url(std::string_view text) {
  if (text.find_first_of("+/") != std::string_view::npos) return std::nullopt;
  std::string usual(text);
  std::ranges::replace(usual, '-', '+');
  std::ranges::replace(usual, '_', '/');
  while (usual.size() % kGroupDigits != 0) usual += '=';
  return from_base64(usual);
}

std::optional<std::string> from_uuid_text(std::string_view text) {
  constexpr std::size_t kDashesFromLast[] = {23, 18, 13, 8};
  if (text.size() != 2 * sizeof(Uuid) + std::size(kDashesFromLast)) return std::nullopt;
  std::string digits(text);
  for (const std::size_t dash : kDashesFromLast) {
    if (digits[dash] != '-') return std::nullopt;
    digits.erase(dash, 1);
  }
  return from_hex(digits);
}

}  // namespace ostraca::query
