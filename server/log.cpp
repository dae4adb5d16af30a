#include "server/log.h"

#include <spdlog/logger.h>
#include <spdlog/sinks/basic_file_sink.h>
#include <spdlog/sinks/stdout_sinks.h>

#include <atomic>
#include <mutex>

#include "proto/error.h"
#include "proto/hex.h"

namespace ostraca::log {
namespace {

constexpr const char* kPattern = "%Y-%m-%dT%H:%M:%S.%e%z %L %v";
// In the order of Level.
constexpr spdlog::level::level_enum kLevels[] = {spdlog::level::debug, spdlog::level::info,
                                                 spdlog::level::warn, spdlog::level::err};

std::atomic<Level> least_level = Level::kInfo;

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
};

// Never destroyed, since other threads may still log while the process exits.
Output& output() {
  static auto* const instance = new Output();
  return *instance;
}

std::string escape(std::string_view message) {
  std::string escaped;
  escaped.reserve(message.size());
  for (const char& c : message) {
    if (static_cast<unsigned char>(c) < ' ' || c == '\x7F') {
      escaped += "\\x" + to_hex({&c, 1});
    } else {
      escaped += c;
    }
  }
  return escaped;
}

}  // namespace

void open(const std::string& path, bool append, Level least) {
  try {
    std::unique_ptr<spdlog::logger> logger = make_logger(path, append);
    const std::lock_guard lock(output().mutex);
    output().logger = std::move(logger);
  } catch (const spdlog::spdlog_ex& problem) {
    fail(ErrorCode::kFileNotOpen, "cannot open the log: {}", problem.what());
  }
  least_level = least;
}

bool enabled(Level level) { return level >= least_level.load(std::memory_order_relaxed); }

void write(Level level, std::string_view message) {
  if (!enabled(level)) return;
  const std::string line = escape(message);
  const std::lock_guard lock(output().mutex);
  output().logger->log(kLevels[static_cast<int>(level)], spdlog::string_view_t(line));
}

}  // namespace ostraca::log
