#include "server/process/run.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <future>
#include <mutex>
#include <thread>

#include "proto/error.h"
#include "server/net/tls.h"
#include "server/process/exit_codes.h"
#include "server/process/files.h"
#include "server/process/option_table.h"
#include "server/process/resources.h"
#include "server/process/restart.h"
#include "server/version.h"

namespace ostraca {
namespace {

// Cutting a shutdown short loses nothing: whatever was acknowledged is in the log.
constexpr std::chrono::seconds kShutdownLimit{30};

int exit_code_of(const std::exception& failure) {
  const auto* error = dynamic_cast<const Error*>(&failure);
  if (error != nullptr && error->code() == net::kInvalidTlsConfiguration) return kExitFailed;
  switch (error == nullptr ? ErrorCode::kUnknownError : error->code()) {
    case ErrorCode::kInvalidOptions:
    case ErrorCode::kBadValue: return kExitBadOptions;
    case ErrorCode::kSocketException: return kExitCannotListen;
    case ErrorCode::kChecksumMismatch:
    case ErrorCode::kUnsupportedFormat: return kExitIncompatibleData;
    default: return kExitUncaught;
  }
}

std::string one_line(const std::exception& failure) {
  const auto* error = dynamic_cast<const Error*>(&failure);
  if (error == nullptr) return failure.what();
  return fmt::format("{} ({})", error->what(), code_name(error->code()));
}

// Without --logappend, the last run's log is kept under another name: it may explain a crash.
void set_old_log_aside(const std::string& path) {
  struct stat old{};
  if (::lstat(path.c_str(), &old) != 0 || !S_ISREG(old.st_mode) || old.st_size == 0) return;
  std::int64_t millis = Date::now().millis;
  while (path_exists(fmt::format("{}.{}", path, millis))) ++millis;
  const std::string kept = fmt::format("{}.{}", path, millis);
  if (std::rename(path.c_str(), kept.c_str()) != 0) fail_with_errno("set aside", path);
}

// A failed invariant or a sanitizer reports on standard error.
void send_errors_to_log(const Options& options) {
  ::dup2(Descriptor::open(options.log_path, O_WRONLY | O_APPEND).get(), STDERR_FILENO);
}

// Whether standard error began as the log file, as it does under --fork and `ostraca up`. It then
// follows each rotation, or the last words of a crash would go to an old file.
std::atomic<bool> errors_go_to_log = false;

bool is_standard_error(const std::string& path) {
  struct stat file{};
  struct stat errors{};
  return ::stat(path.c_str(), &file) == 0 && ::fstat(STDERR_FILENO, &errors) == 0 &&
         file.st_dev == errors.st_dev && file.st_ino == errors.st_ino;
}

void try_rotate_log(const Options& options) {
  try {
    rotate_log(options);
  } catch (const Error& error) {
    log::error("Keeping the old log file: {}", error.what());
  }
}

// Takes the process's signals from before the server starts until after it has gone, so that
// neither a start nor a shutdown that hangs can keep the process alive.
class Signals {
 public:
  explicit Signals(const Options& options) : options_(options) {
    sigemptyset(&signals_);
    for (const int number : {SIGTERM, SIGINT, SIGUSR1}) sigaddset(&signals_, number);
    // Every later thread inherits the mask, so only sigwait() sees these.
    ::pthread_sigmask(SIG_BLOCK, &signals_, nullptr);
    watcher_ = std::thread([this, finished = finished_.get_future()] { watch(finished); });
  }

  ~Signals() {
    finished_.set_value();
    request_shutdown();  // After a failed start the watcher is still waiting for a signal.
    watcher_.join();
  }

  void wait_for_stop() { received_future_.wait(); }

 private:
  void watch(const std::future<void>& finished) {
    int number = 0;
    while (::sigwait(&signals_, &number) == 0 && number == SIGUSR1) {
      restart::perform_if_demanded();
      try_rotate_log(options_);
    }
    restart::forbid();
    received_.set_value();
    if (finished.wait_for(kShutdownLimit) == std::future_status::ready) return;
    log::error("Not shut down after {} s; exiting without waiting", kShutdownLimit.count());
    std::_Exit(kExitAbrupt);
  }

  const Options& options_;
  sigset_t signals_{};
  std::promise<void> received_;
  std::future<void> received_future_ = received_.get_future();
  std::promise<void> finished_;
  std::thread watcher_;
};

// The parent's part of --fork. The child keeps the terminal until it listens, and so prints its
// own reason if it fails.
int await_child(pid_t child, const Descriptor& ready) {
  fmt::print("forked process: {}\n", child);
  char byte = 0;
  if (::read(ready.get(), &byte, 1) == 1) {
    fmt::print("child process started successfully, parent exiting\n");
    return kExitClean;
  }
  int status = 0;
  ::waitpid(child, &status, 0);
  const int code = WIFEXITED(status) ? WEXITSTATUS(status) : kExitAbrupt;
  fmt::print(stderr, "ERROR: child process failed, exited with {}\n", code);
  return code;
}

void leave_terminal(const Options& options, const Descriptor& ready) {
  const Descriptor nothing = Descriptor::open("/dev/null", O_RDWR);
  ::dup2(nothing.get(), STDIN_FILENO);
  ::dup2(nothing.get(), STDOUT_FILENO);
  send_errors_to_log(options);
  errors_go_to_log = true;
  if (::write(ready.get(), "1", 1) != 1) log::warning("The parent process did not wait");
}

// `ready` is the pipe to the parent under --fork.
int serve(const Options& options, FunctionRef<RunningServer(const Options&)> start,
          const Descriptor& ready) {
  ::umask(077);
  // A closed peer, a file at its size limit or a closed terminal should fail one call at most.
  for (const int number : {SIGPIPE, SIGXFSZ, SIGHUP}) std::signal(number, SIG_IGN);
  Signals signals(options);
  if (!options.log_append && !restart::has_happened()) set_old_log_aside(options.log_path);
  log::open(options.log_path, true, options.log_level);
  errors_go_to_log = is_standard_error(options.log_path);
  try {
    log::info("Starting {} {}, pid {}", program_name(options.program), ostraca_version(),
              ::getpid());
    raise_open_files_limit();
    if (options.max_connections == affordable_connections()) {
      log::info("The system's limits on open files and mappings allow {} connections",
                options.max_connections);
    }
    net::configure_tls(options.tls);
    const RunningServer server = start(options);
    // Only now, so that a second process, which is refused, leaves the first one's file alone.
    if (!options.pid_file_path.empty()) {
      write_file(options.pid_file_path, fmt::format("{}\n", ::getpid()));
    }
    log::info("Waiting for connections on port {}", options.port);
    if (options.fork) leave_terminal(options, ready);
    signals.wait_for_stop();
    log::info("Shutting down");
  } catch (const std::exception& failure) {
    if (!options.log_path.empty()) log::error("Cannot start: {}", one_line(failure));
    throw;
  }
  log::info("Shut down cleanly");
  return kExitClean;
}

int serve_in_background(const Options& options, FunctionRef<RunningServer(const Options&)> start) {
  if (restart::has_happened()) return serve(options, start, Descriptor(::dup(STDIN_FILENO)));
  std::array<int, 2> ends{};
  if (::pipe2(ends.data(), O_CLOEXEC) != 0) fail_with_errno("create", "a pipe");
  const Descriptor read_end(ends[0]);
  Descriptor write_end(ends[1]);
  const pid_t child = ::fork();
  if (child < 0) fail_with_errno("fork", program_name(options.program));
  if (child == 0) {
    ::setsid();
    ::dup2(write_end.get(), STDIN_FILENO);  // There it outlives a restart.
    return serve(options, start, write_end);
  }
  write_end = Descriptor();
  return await_child(child, read_end);
}

}  // namespace

int run_server(Program program, int argc, char* const* argv,
               FunctionRef<RunningServer(const Options&)> start) {
  try {
    restart::prepare({argv, argv + argc});
    Options options = parse_options(program, argc, argv);
    options.max_connections = std::min(options.max_connections, affordable_connections());
    overwrite_secrets({argv, argv + argc});
    if (!options.notice.empty()) {
      return std::fputs(options.notice.c_str(), stdout) < 0 ? kExitFailed : kExitClean;
    }
    return options.fork ? serve_in_background(options, start) : serve(options, start, Descriptor());
  } catch (const std::exception& failure) {
    const int code = exit_code_of(failure);
    const std::string_view hint = code == kExitBadOptions ? "; see --help" : "";
    fmt::print(stderr, "{}: {}{}\n", program_name(program), one_line(failure), hint);
    return code;
  }
}

void rotate_log(const Options& options) {
  static std::mutex one_at_a_time;
  const std::lock_guard lock(one_at_a_time);
  if (!options.log_rotate_reopens) set_old_log_aside(options.log_path);
  log::reopen(options.log_path);
  if (errors_go_to_log) send_errors_to_log(options);
  log::info("Rotated the log of {} {}", program_name(options.program), ostraca_version());
}

void request_shutdown() { ::kill(::getpid(), SIGTERM); }

}  // namespace ostraca
