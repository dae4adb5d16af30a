#pragma once

#include <memory>
#include <optional>
#include <string_view>
#include <vector>

#include "proto/error_code.h"

namespace ostraca::query {

// The codes differ between filters and expressions.
struct RegexErrors {
  ErrorCode bad_flag{51108};
  ErrorCode bad_pattern{51091};
};

// A PCRE2 pattern over UTF-8 text. Immutable, cheap to copy, and usable from several threads.
// A search that passes the limits on backtracking or memory throws Error(51156).
class CompiledRegex {
 public:
  // The whole match, then each group; a group that took no part is empty.
  using Groups = std::vector<std::optional<std::string_view>>;

  // The flags are i, m, s, u and x.
  CompiledRegex(std::string_view pattern, std::string_view flags, RegexErrors errors = {});

  bool matches(std::string_view text) const;
  // The first match at or after byte `from`, which must start a character. Only a search from 0
  // checks the text's encoding, so one must come first.
  bool find(std::string_view text, std::size_t from, Groups& groups) const;

 private:
  struct Impl;
  std::shared_ptr<const Impl> impl_;
};

}  // namespace ostraca::query
