#include "server/query/expression/text_search.h"

#include <cstring>
#include <map>
#include <string>

namespace ostraca::query {

std::size_t find_text(std::string_view text, std::string_view wanted, std::size_t from) {
  if (from > text.size() || wanted.size() > text.size() - from) return std::string_view::npos;
  if (wanted.empty()) return from;
  const void* found = ::memmem(&text[from], text.size() - from, wanted.data(), wanted.size());
  return found == nullptr ? std::string_view::npos : static_cast<const char*>(found) - text.data();
}

CompiledRegex cached_regex(Regex regex) {
  constexpr std::size_t kMaxCached = 32;
  constexpr std::size_t kMaxCachedKeyBytes = 4096;
  thread_local std::map<std::string, CompiledRegex> cache;
  std::string key = std::string(regex.flags).append(1, '\0').append(regex.pattern);
  if (const auto found = cache.find(key); found != cache.end()) return found->second;
  CompiledRegex compiled(regex.pattern, regex.flags, {.bad_pattern = ErrorCode{51111}});
  if (cache.size() == kMaxCached) cache.clear();
  if (key.size() <= kMaxCachedKeyBytes) cache.emplace(std::move(key), compiled);
  return compiled;
}

}  // namespace ostraca::query
