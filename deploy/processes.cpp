#include "deploy/processes.h"

#include <fcntl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <climits>
#include <csignal>
#include <cstdio>
#include <thread>

#include "proto/error.h"

namespace ostraca::deploy {
namespace {

using namespace std::chrono_literals;

// Longer than a server allows its own shutdown.
constexpr auto kStopLimit = 40s;
constexpr auto kKillLimit = 10s;
constexpr auto kPollInterval = 2ms;
constexpr int kExitCannotRun = 127;

std::string lock_path(const Node& node) { return node.folder + "/process.lock"; }

struct flock whole_file_lock() { return {.l_type = F_WRLCK, .l_whence = SEEK_SET}; }

std::string program_path(Program program) {
  std::array<char, PATH_MAX> own{};
  if (::readlink("/proc/self/exe", own.data(), own.size() - 1) < 0) {
    fail_with_errno("find", "this program's own path");
  }
  std::string path = own.data();
  path.resize(path.rfind('/') + 1);
  path += program_name(program);
  if (::access(path.c_str(), X_OK) != 0) fail_with_errno("run", path);
  return path;
}

// Runs between fork and exec, where only async-signal-safe calls are allowed.
[[noreturn]] void become_server(const char* lock_file, int input, int output, char* const* argv) {
  ::setsid();
  ::dup2(input, STDIN_FILENO);
  ::dup2(output, STDOUT_FILENO);
  ::dup2(output, STDERR_FILENO);
  // A server must not hold on to a pipe or a lock of whoever ran `ostraca up`.
  ::close_range(STDERR_FILENO + 1, UINT_MAX, CLOSE_RANGE_CLOEXEC);
  // A record lock survives exec as long as its descriptor does.
  struct flock lock = whole_file_lock();
  if (::fcntl(::open(lock_file, O_RDWR | O_CREAT, 0600), F_SETLK, &lock) == 0) {
    ::execv(argv[0], argv);
  }
  constexpr std::string_view kMessage = "cannot lock process.lock or run the program\n";
  [[maybe_unused]] const ssize_t written = ::write(STDERR_FILENO, kMessage.data(), kMessage.size());
  ::_exit(kExitCannotRun);
}

std::size_t signal_running(std::span<const Node> nodes, int number) {
  std::size_t count = 0;
  for (const Node& node : nodes) {
    const std::optional<pid_t> pid = running_pid(node);
    if (!pid) continue;
    if (::kill(*pid, number) != 0 && errno != ESRCH) fail_with_errno("signal", node.name);
    ++count;
  }
  return count;
}

bool await_exit(std::span<const Node> nodes, net::Duration limit) {
  const net::Deadline deadline = net::Clock::now() + limit;
  for (const Node& node : nodes) {
    while (running_pid(node)) {
      if (net::Clock::now() > deadline) return false;
      std::this_thread::sleep_for(kPollInterval);
    }
  }
  return true;
}

}  // namespace

Descriptor lock_cluster(const std::string& folder) {
  std::optional<Descriptor> lock = try_lock_file(folder + "/cluster.lock");
  if (!lock) fail(ErrorCode::kLockBusy, "another ostraca command is working on {}", folder);
  return std::move(*lock);
}

std::optional<pid_t> running_pid(const Node& node) {
  const std::string path = lock_path(node);
  if (!path_exists(path)) return std::nullopt;
  struct flock lock = whole_file_lock();
  if (::fcntl(Descriptor::open(path, O_RDONLY).get(), F_GETLK, &lock) != 0) {
    fail_with_errno("test the lock on", path);
  }
  if (lock.l_type == F_UNLCK) return std::nullopt;
  // To kill(), zero and negative numbers would mean whole groups of processes.
  if (lock.l_pid <= 0) {
    fail(ErrorCode::kDBPathInUse, "{} runs in another container or on another machine", node.name);
  }
  return lock.l_pid;
}

void launch(const Node& node, std::vector<std::string> arguments) {
  arguments.insert(arguments.begin(), program_path(node.program));
  std::vector<char*> argv;
  for (std::string& argument : arguments) argv.push_back(argument.data());
  argv.push_back(nullptr);

  create_folder(node.folder);
  const std::string lock_file = lock_path(node);
  const Descriptor input = Descriptor::open("/dev/null", O_RDONLY);
  const Descriptor output = Descriptor::open(node.log_path(), O_WRONLY | O_CREAT | O_APPEND);
  const pid_t child = ::fork();
  if (child < 0) fail_with_errno("start", node.name);
  if (child == 0) become_server(lock_file.c_str(), input.get(), output.get(), argv.data());
  while (!running_pid(node) && ::waitpid(child, nullptr, WNOHANG) == 0) std::this_thread::yield();
}

std::string last_words(const Node& node) {
  const Descriptor log = Descriptor::open(node.log_path(), O_RDONLY);
  std::array<char, 1024> block{};
  const off_t size = ::lseek(log.get(), 0, SEEK_END);
  const off_t start = std::max<off_t>(0, size - std::ssize(block));
  const ssize_t count = ::pread(log.get(), block.data(), block.size(), start);
  if (count < 0) fail_with_errno("read", node.log_path());
  std::string_view tail(block.data(), static_cast<std::size_t>(count));
  while (tail.ends_with('\n')) tail.remove_suffix(1);
  return std::string(tail.substr(tail.rfind('\n') + 1));
}

std::size_t stop(std::span<const Node> nodes) {
  const std::size_t count = signal_running(nodes, SIGTERM);
  signal_running(nodes, SIGCONT);  // A suspended process would not act on it.
  if (await_exit(nodes, kStopLimit)) return count;
  const std::size_t killed = signal_running(nodes, SIGKILL);
  fmt::print(stderr, "{} did not stop within {} s and had to be killed.\n", killed,
             kStopLimit.count());
  if (!await_exit(nodes, kKillLimit)) {
    fail(ErrorCode::kExceededTimeLimit, "some processes are still running; see `ostraca status`");
  }
  return count;
}

}  // namespace ostraca::deploy
