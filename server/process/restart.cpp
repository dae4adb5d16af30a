#include "server/process/restart.h"

#include <sys/prctl.h>
#include <unistd.h>

#include <atomic>
#include <chrono>
#include <csignal>
#include <cstdlib>
#include <filesystem>
#include <string>
#include <vector>

#include "server/log.h"
#include "server/process/exit_codes.h"

namespace ostraca::restart {
namespace {

using Clock = std::chrono::steady_clock;

constexpr const char* kCountVariable = "OSTRACA_RESTARTS";
constexpr int kMaxInARow = 5;
// A run that lasts this long breaks the row.
constexpr std::chrono::minutes kHealthyRun{10};

enum class State { kForbidden, kAllowed, kDemanded };
std::atomic<State> state = State::kForbidden;

struct Launch {
  std::string program;
  std::vector<std::string> arguments;
  int restarts = 0;
  int parent_death_signal = 0;  // It belongs to the main thread, which does not survive.
  Clock::time_point time;
};
Launch launch;

[[noreturn]] void give_up(std::string_view why, int exit_code) {
  log::error("Exiting instead of restarting, since {}", why);
  std::_Exit(exit_code);
}

}  // namespace

void demand() {
  if (state.exchange(State::kDemanded) == State::kForbidden) {
    give_up("the process is stopping", kExitAbrupt);
  }
  ::kill(::getpid(), SIGUSR1);
  while (true) ::pause();
}

void prepare(std::span<char* const> arguments) {
  std::error_code unknown;
  launch = {.program = std::filesystem::read_symlink("/proc/self/exe", unknown),
            .arguments = {arguments.begin(), arguments.end()},
            .time = Clock::now()};
  ::prctl(PR_GET_PDEATHSIG, &launch.parent_death_signal);
  state = State::kAllowed;
  if (const char* count = std::getenv(kCountVariable)) {
    launch.restarts = std::atoi(count);
    ::unsetenv(kCountVariable);
    ::closefrom(STDERR_FILENO + 1);  // Sockets outlive an exec.
  }
}

bool has_happened() { return launch.restarts > 0; }

void perform_if_demanded() {
  if (state != State::kDemanded) return;
  const int count = Clock::now() - launch.time < kHealthyRun ? launch.restarts + 1 : 1;
  if (count > kMaxInARow) give_up("restarts have not helped", kExitIncompatibleData);
  log::info("Restarting");
  std::vector<char*> arguments;
  for (std::string& argument : launch.arguments) arguments.push_back(argument.data());
  arguments.push_back(nullptr);
  std::string setting = fmt::format("{}={}", kCountVariable, count);
  std::vector<char*> environment{setting.data()};
  for (char** variable = environ; *variable != nullptr; ++variable)
    environment.push_back(*variable);
  environment.push_back(nullptr);
  ::prctl(PR_SET_PDEATHSIG, launch.parent_death_signal);
  ::execve(launch.program.c_str(), arguments.data(), environment.data());
  give_up(fmt::format("'{}' cannot be run", launch.program), kExitAbrupt);
}

void forbid() {
  if (state.exchange(State::kForbidden) == State::kDemanded) {
    give_up("the process is stopping", kExitAbrupt);
  }
}

}  // namespace ostraca::restart
