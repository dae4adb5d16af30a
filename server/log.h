#pragma once

#include <fmt/core.h>

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

// The process's log. Usable from any thread; goes to standard output until open() names a file.
namespace ostraca::log {

enum class Level { kDebug, kInfo, kWarning, kError };

// Closes the file and opens it anew; throws as open() does.
void reopen(const std::string& path);
// An empty path means standard output. Throws Error if the file cannot be opened.
void open(const std::string& path, bool append, Level least);
bool enabled(Level level);

// Parts that can say more on their own: every command, and every new connection.
enum class Component { kCommand, kNetwork };
inline constexpr int kInheritedVerbosity = -1;
// Above zero, debugging messages are written. A component's is the whole log's until it is set.
int verbosity();
int verbosity(Component component);
void set_verbosity(int verbosity);
void set_verbosity(Component component, int verbosity);
bool enabled(Component component);

// The last lines, as the JSON that MongoDB's shell expects of them.
struct Recent {
  std::int64_t written = 0;
  std::vector<std::string> lines;
};
Recent recent();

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
