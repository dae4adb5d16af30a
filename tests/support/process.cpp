#include "tests/support/process.h"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstdlib>
#include <filesystem>

#include "proto/error.h"
#include "tests/support/machine.h"

namespace ostraca::test {
namespace {

constexpr std::size_t kShownLogBytes = 6000;
constexpr std::size_t kShownReportBytes = 20'000;
constexpr int kSignalStatusBase = 128;
constexpr int kExecFailedStatus = 127;
constexpr std::string_view kSanitizerMarks[] = {"ERROR: AddressSanitizer", "ERROR: LeakSanitizer",
                                                "WARNING: ThreadSanitizer",
                                                "ERROR: ThreadSanitizer", ": runtime error: "};

std::size_t find_sanitizer_report(std::string_view log) {
  std::size_t first = std::string_view::npos;
  for (const std::string_view mark : kSanitizerMarks) first = std::min(first, log.find(mark));
  return first;
}

void exit_with_failure() {
  fmt::print(stderr, "FAILED: a child process misbehaved; see its log above\n");
  std::fflush(nullptr);
  std::_Exit(EXIT_FAILURE);
}

// Runs between fork and exec, where only async-signal-safe calls are allowed.
[[noreturn]] void become(char* const* arguments, int log, int parent) {
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  if (getppid() != parent) _exit(kExecFailedStatus);
  std::signal(SIGPIPE, SIG_DFL);
  dup2(log, STDOUT_FILENO);
  dup2(log, STDERR_FILENO);
  execv(arguments[0], arguments);
  _exit(kExecFailedStatus);
}

}  // namespace

Process::Process(std::vector<std::string> command, std::string log_path)
    : log_path_(std::move(log_path)) {
  const int parent = getpid();
  INVARIANT(gettid() == parent);
  std::vector<char*> arguments;
  for (std::string& word : command) {
    name_ += name_.empty() ? word : " " + word;
    arguments.push_back(word.data());
  }
  arguments.push_back(nullptr);
  if (access(arguments[0], X_OK) != 0) fail(ErrorCode::kFileNotOpen, "no program {}", command[0]);

  const int log = open(log_path_.c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0644);
  if (log < 0) fail(ErrorCode::kFileNotOpen, "cannot write {}", log_path_);
  log_start_ = static_cast<std::size_t>(lseek(log, 0, SEEK_END));
  pid_ = fork();
  if (pid_ == 0) become(arguments.data(), log, parent);
  close(log);
  if (pid_ < 0) fail(ErrorCode::kOperationFailed, "cannot start {}", name_);
}

Process::~Process() {
  const std::optional<std::string> fault = stop_and_find_fault();
  if (fault) {
    fmt::print(stderr, "FAILED: {}: {}\n", name_, *fault);
    [[maybe_unused]] static const int registered = std::atexit(exit_with_failure);
  }
  if (fault || std::uncaught_exceptions() > 0) show_log();
}

std::optional<std::string> Process::stop_and_find_fault() {
  const bool judged_by_caller = status_taken_;
  const bool was_running = running();
  signal(SIGTERM);
  if (frozen_) signal(SIGCONT);
  try {
    const int status = wait();
    if (find_sanitizer_report(log()) != std::string::npos) return "sanitizer report";
    if (judged_by_caller) return std::nullopt;
    if (!was_running) return fmt::format("exited by itself, with status {}", status);
    if (status != 0) return fmt::format("shut down with status {}", status);
    return std::nullopt;
  } catch (const Error& error) {
    kill();
    return error.what();
  }
}

bool Process::running() {
  int status = 0;
  if (!status_ && waitpid(pid_, &status, WNOHANG) == pid_) {
    status_ = WIFEXITED(status) ? WEXITSTATUS(status) : kSignalStatusBase + WTERMSIG(status);
  }
  return !status_;
}

void Process::signal(int number) {
  if (!running()) return;
  ::kill(pid_, number);
  if (number == SIGSTOP || number == SIGCONT) frozen_ = number == SIGSTOP;
}

int Process::wait() {
  poll_until("the exit of " + name_, [this] { return !running(); });
  status_taken_ = true;
  return *status_;
}

int Process::kill() {
  // One that has already died is left for the destructor to report.
  if (!running()) return *status_;
  signal(SIGKILL);
  return wait();
}

std::string Process::log() const {
  if (access(log_path_.c_str(), R_OK) != 0) return {};
  return read_file(log_path_).erase(0, log_start_);
}

void Process::show_log() const {
  const std::string whole = log();
  std::string_view shown = whole;
  if (const std::size_t report = find_sanitizer_report(shown); report != std::string::npos) {
    shown = shown.substr(shown.rfind('\n', report) + 1, kShownReportBytes);
  } else if (shown.size() > kShownLogBytes) {
    shown.remove_prefix(shown.size() - kShownLogBytes);
  }
  fmt::print(stderr, "---- log of {}\n{}\n", name_, shown);
}

Finished run_program(std::vector<std::string> command) {
  const TemporaryFolder folder;
  Process process(std::move(command), folder.path() + "/output");
  const int status = process.wait();
  return {status, process.log()};
}

std::string program_path(const std::string& name) {
  return std::filesystem::read_symlink("/proc/self/exe").replace_filename(name);
}

}  // namespace ostraca::test
