#include "server/log.h"

#include <spdlog/logger.h>
#include <spdlog/sinks/basic_file_sink.h>
#include <spdlog/sinks/stdout_sinks.h>

#include <algorithm>
#include <atomic>
#include <bit>
#include <deque>
#include <mutex>
#include <utility>

#include "proto/error.h"
#include "proto/hex.h"
#include "proto/json.h"
#include "proto/validate.h"

namespace ostraca::log {
namespace {

constexpr const char* kPattern = "%Y-%m-%dT%H:%M:%S.%e%z %L %v";
// In the order of Level.
constexpr spdlog::level::level_enum kLevels[] = {spdlog::level::debug, spdlog::level::info,
                                                 spdlog::level::warn, spdlog::level::err};

constexpr std::string_view kSeverities[] = {"D1", "I", "W", "E"};
// Beyond ASCII, what ends a line for some readers, drives a terminal or turns the text around.
constexpr std::pair<std::string_view, std::string_view> kControls[] = {
    {"\xC2\x80", "\xC2\x9F"},          // U+0080 to U+009F
    {"\xE2\x80\xA8", "\xE2\x80\xAE"},  // U+2028 to U+202E
    {"\xE2\x81\xA6", "\xE2\x81\xA9"},  // U+2066 to U+2069
};
constexpr std::size_t kRecentLines = 1024;
constexpr std::size_t kRecentLineBytes = 1024;

std::atomic<Level> least_level = Level::kInfo;  // While the verbosity is zero.
std::atomic<int> whole_verbosity = 0;
std::atomic<int> component_verbosities[] = {kInheritedVerbosity, kInheritedVerbosity};

struct Line {
  Date time;
  Level level;
  std::string text;
};

// An empty path means standard output.
std::unique_ptr<spdlog::logger> make_logger(const std::string& path, bool append) {
  spdlog::sink_ptr sink;
  if (path.empty()) {
    sink = std::make_shared<spdlog::sinks::stdout_sink_st>();
  } else {
    sink = std::make_shared<spdlog::sinks::basic_file_sink_st>(path, !append);
  }
  auto logger = std::make_unique<spdlog::logger>("", std::move(sink));
  logger->set_pattern(kPattern);
  logger->set_level(spdlog::level::debug);
  // The last lines before a crash are the ones that matter.
  logger->flush_on(spdlog::level::debug);
  return logger;
}

struct Output {
  std::mutex mutex;
  std::unique_ptr<spdlog::logger> logger = make_logger("", true);
  std::deque<Line> recent;
  std::int64_t written = 0;
};

// Never destroyed, since other threads may still log while the process exits.
Output& output() {
  static auto* const instance = new Output();
  return *instance;
}

// The first character's bytes; or its first byte alone, if that starts no valid character.
std::string_view first_character(std::string_view text) {
  const std::string_view claimed =
      text.substr(0, std::max(std::countl_one(static_cast<unsigned char>(text.front())), 1));
  return is_valid_utf8(claimed) ? claimed : text.substr(0, 1);
}

bool is_harmless(std::string_view character) {
  if (character.size() == 1) return character >= " " && character <= "~";
  return std::ranges::none_of(kControls, [character](const auto& range) {
    return character >= range.first && character <= range.second;
  });
}

std::string escape(std::string_view message) {
  std::string escaped;
  escaped.reserve(message.size());
  while (!message.empty()) {
    const std::string_view character = first_character(message);
    message.remove_prefix(character.size());
    if (is_harmless(character)) {
      escaped += character;
    } else {
      for (const char& byte : character) escaped += "\\x" + to_hex({&byte, 1});
    }
  }
  return escaped;
}

// Cuts between two characters.
std::string_view start_of(std::string_view line) {
  std::size_t size = std::min(line.size(), kRecentLineBytes);
  while (size > 0 && size < line.size() && (line[size] & 0xC0) == 0x80) --size;
  return line.substr(0, size);
}

void open_file(const std::string& path, bool append) {
  try {
    std::unique_ptr<spdlog::logger> logger = make_logger(path, append);
    const std::lock_guard lock(output().mutex);
    output().logger = std::move(logger);
  } catch (const spdlog::spdlog_ex& problem) {
    fail(ErrorCode::kFileNotOpen, "cannot open the log: {}", problem.what());
  }
}

}  // namespace

void reopen(const std::string& path) { open_file(path, true); }

void open(const std::string& path, bool append, Level least) {
  open_file(path, append);
  least_level = std::max(least, Level::kInfo);
  whole_verbosity = least == Level::kDebug ? 1 : 0;
}

bool enabled(Level level) { return verbosity() > 0 || level >= least_level; }

int verbosity() { return whole_verbosity; }
int verbosity(Component component) { return component_verbosities[static_cast<int>(component)]; }
void set_verbosity(int verbosity) { whole_verbosity = verbosity; }
void set_verbosity(Component component, int verbosity) {
  component_verbosities[static_cast<int>(component)] = verbosity;
}

bool enabled(Component component) {
  const int own = verbosity(component);
  return (own == kInheritedVerbosity ? verbosity() : own) > 0;
}

Recent recent() {
  std::unique_lock lock(output().mutex);
  const std::deque<Line> lines = output().recent;
  Recent recent{output().written};
  lock.unlock();
  for (const Line& line : lines) {
    recent.lines.push_back(to_json(Document{
        {"t", line.time}, {"s", kSeverities[static_cast<int>(line.level)]}, {"msg", line.text}}));
  }
  return recent;
}

void write(Level level, std::string_view message) {
  if (!enabled(level)) return;
  const std::string line = escape(message);
  const std::lock_guard lock(output().mutex);
  output().logger->log(kLevels[static_cast<int>(level)], spdlog::string_view_t(line));
  ++output().written;
  output().recent.push_back({Date::now(), level, std::string(start_of(line))});
  if (output().recent.size() > kRecentLines) output().recent.pop_front();
}

}  // namespace ostraca::log
