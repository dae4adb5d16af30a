#pragma once

#include <fmt/core.h>

#include <string>
#include <string_view>

// The process's log. Usable from any thread; goes to standard output until open() names a file.
namespace ostraca::log {

enum class Level { kDebug, kInfo, kWarning, kError };

// An empty path means standard output. Throws Error if the file cannot be opened.
void open(const std::string& path, bool append, Level least);
bool enabled(Level level);
// Control characters are escaped, so text from a client cannot forge a line.
void write(Level level, std::string_view message);

template <class... Args>
void debug(fmt::format_string<Args...> format, Args&&... args) {
  if (!enabled(Level::kDebug)) return;
  write(Level::kDebug, fmt::vformat(format, fmt::make_format_args(args...)));
}
template <class... Args>
void info(fmt::format_string<Args...> format, Args&&... args) {
  write(Level::kInfo, fmt::vformat(format, fmt::make_format_args(args...)));
}
template <class... Args>
void warning(fmt::format_string<Args...> format, Args&&... args) {
  write(Level::kWarning, fmt::vformat(format, fmt::make_format_args(args...)));
}
template <class... Args>
void error(fmt::format_string<Args...> format, Args&&... args) {
  write(Level::kError, fmt::vformat(format, fmt::make_format_args(args...)));
}

}  // namespace ostraca::log
