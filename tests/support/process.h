#pragma once

#include <optional>
#include <string>
#include <vector>

namespace ostraca::test {

// A child process, which dies with this one. Its output and errors are appended to a log file.
//
// Destruction stops it and judges it. A sanitizer report, an exit that nobody asked or waited for,
// or an unclean shutdown prints the log and makes this whole program exit with a failure, since a
// destructor cannot throw. The log is also printed if an exception (a failed REQUIRE) is passing.
//
// Threading: construct it on the main thread, because Linux ties the child to the creating thread.
class Process {
 public:
  // `command` starts with the program's path.
  Process(std::vector<std::string> command, std::string log_path);
  Process(const Process&) = delete;
  ~Process();

  int pid() const { return pid_; }
  bool running();
  bool frozen() const { return frozen_; }

  void signal(int number);  // Does nothing once it has exited.
  // These return the exit code, or 128 plus the signal that ended it. The caller judges that.
  int wait();
  int kill();  // SIGKILL.

  std::string log() const;  // What this process wrote.
  void show_log() const;    // Prints its end.

 private:
  std::optional<std::string> stop_and_find_fault();

  std::string name_;
  std::string log_path_;
  std::size_t log_start_ = 0;
  int pid_ = 0;
  std::optional<int> status_;
  bool frozen_ = false;
  bool status_taken_ = false;
};

struct Finished {
  int status = 0;
  std::string output;  // Errors too.
};

// Runs a program to its end.
Finished run_program(std::vector<std::string> command);

// The path of one of Ostraca's programs, which are built beside the running test program.
std::string program_path(const std::string& name);

}  // namespace ostraca::test
