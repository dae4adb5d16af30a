#pragma once

#include <catch2/matchers/catch_matchers_string.hpp>
#include <map>
#include <sstream>
#include <string>
#include <utility>

#include "tests/cluster/fixtures.h"

// Ostraca's programs as a person runs them.
namespace ostraca::test {

inline Finished run(const std::string& program, Flags flags) {
  flags.insert(flags.begin(), program_path(program));
  return run_program(std::move(flags));
}

inline void check_failure(const Finished& finished, int status, const std::string& message) {
  CHECK_THAT(finished.output, Catch::Matchers::ContainsSubstring(message));
  CHECK(finished.status == status);
}

// A folder for the `ostraca` program. Whatever happens, its cluster is stopped in the end.
class LocalCluster {
 public:
  LocalCluster() = default;
  LocalCluster(const LocalCluster&) = delete;
  ~LocalCluster() {
    thrown_code([this] { ostraca("down"); });
  }

  std::string folder() const { return parent_.path() + "/a cluster"; }
  std::string port() const { return std::to_string(ports_.first()); }
  std::string uri() const { return fmt::format("mongodb://127.0.0.1:{}/", port()); }

  Finished ostraca(const std::string& command, Flags flags = {}) const {
    flags.insert(flags.begin(), {command, "--dir", folder()});
    return run("ostraca", flags);
  }

  std::string succeed(const std::string& command, const Flags& flags = {}) const {
    const Finished finished = ostraca(command, flags);
    INFO(finished.output);
    REQUIRE(finished.status == 0);
    return finished.output;
  }

  // Of the running nodes, by name.
  std::map<std::string, int> pids() const {
    std::istringstream lines(ostraca("status").output);
    std::map<std::string, int> found;
    for (std::string line; std::getline(lines, line) && !line.empty();) {
      std::string name;
      std::string address;
      int pid = 0;
      if (std::istringstream(line) >> name >> address >> pid) found[name] = pid;
    }
    return found;
  }

 private:
  Ports ports_{10};
  TemporaryFolder parent_;
};

}  // namespace ostraca::test
