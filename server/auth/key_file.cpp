#include "server/auth/key_file.h"

#include <sys/stat.h>
#include <yaml-cpp/yaml.h>

#include <algorithm>
#include <cctype>
#include <cerrno>
#include <cstring>

#include "proto/error.h"
#include "server/auth/credential.h"
#include "server/process/files.h"
#include "server/query/expression/text_encoding.h"

namespace ostraca::auth {
namespace {

constexpr std::size_t kShortestKey = 6;
constexpr std::size_t kLongestKey = 1024;
constexpr std::size_t kMostKeys = 2;
constexpr std::size_t kGeneratedKeyBytes = 48;
constexpr off_t kLargestFileBytes = 64 << 10;
constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";

[[noreturn]] void refuse(const std::string& path, std::string_view fault) {
  fail(ErrorCode::kInvalidOptions, "the key file {} {}", path, fault);
}

bool is_base64(unsigned char c) { return std::isalnum(c) != 0 || c == '+' || c == '/' || c == '='; }

std::string without_blanks(std::string text) {
  std::erase_if(text, [](unsigned char c) { return std::isspace(c) != 0; });
  return text;
}

std::string read_private_file(const std::string& path) {
  struct stat status{};
  if (::stat(path.c_str(), &status) != 0) {
    refuse(path, fmt::format("cannot be read: {}", std::strerror(errno)));
  }
  if (!S_ISREG(status.st_mode) || status.st_size > kLargestFileBytes) {
    refuse(path, "is not a small, regular file");
  }
  if ((status.st_mode & (S_IRWXG | S_IRWXO)) != 0) {
    refuse(path, fmt::format("is open to others (mode {:o}); run: chmod 600 {}",
                             status.st_mode & ACCESSPERMS, path));
  }
  return read_file(path).value_or("");
}

// YAML also brings comments, quotes and UTF-16.
std::vector<std::string> parse_yaml(const std::string& path, const std::string& text) {
  try {
    const YAML::Node root = YAML::Load(text);
    if (root.IsSequence()) return root.as<std::vector<std::string>>();
    return {root.IsNull() ? "" : root.as<std::string>()};
  } catch (const YAML::Exception& error) {
    refuse(path, fmt::format("holds neither a key nor a YAML list of keys (line {})",
                             std::max(error.mark.line, 0) + 1));
  }
}

}  // namespace

std::vector<std::string> read_key_file(const std::string& path) {
  std::string text = read_private_file(path);
  if (text.starts_with(kByteOrderMark)) text.erase(0, kByteOrderMark.size());
  std::vector<std::string> keys = std::ranges::all_of(without_blanks(text), is_base64)
                                      ? std::vector{text}
                                      : parse_yaml(path, text);
  if (keys.empty() || keys.size() > kMostKeys) refuse(path, "must hold one key, or two");
  for (std::string& key : keys) {
    key = without_blanks(std::move(key));
    if (const auto bad = std::ranges::find_if_not(key, is_base64); bad != key.end()) {
      refuse(path, fmt::format("holds a key whose character {} is not one of base64",
                               bad - key.begin() + 1));
    }
    if (key.size() < kShortestKey || key.size() > kLongestKey) {
      refuse(path, fmt::format("holds a key of {} characters; it must have from {} to {}",
                               key.size(), kShortestKey, kLongestKey));
    }
  }
  return keys;
}

std::string generate_key() { return query::to_base64(random_bytes(kGeneratedKeyBytes)); }

}  // namespace ostraca::auth
