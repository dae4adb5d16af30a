#pragma once

#include <string>
#include <string_view>

namespace ostraca::query::text {

// Usable from any thread. What it needs is loaded at first use.
struct Language {
  std::string_view name;
  std::string_view code;

  // By name or by code, in either case. Null if there is none such.
  static const Language* find(std::string_view name);

  bool is_stop_word(std::string_view lower_case) const;
  void stem(std::string& word) const;
};

}  // namespace ostraca::query::text
