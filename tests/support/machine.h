#pragma once

#include <chrono>
#include <string>
#include <string_view>
#include <vector>

#include "proto/function_ref.h"

// What tests borrow from the machine: ports, folders and time.
namespace ostraca::test {

// Consecutive free TCP ports on 127.0.0.1, kept from concurrent test runs until destroyed. They lie
// below the ephemeral range, so no outgoing connection takes one while its server restarts.
// OSTRACA_TEST_PORTS=FIRST-LAST chooses another range.
class Ports {
 public:
  explicit Ports(int count = 1);
  Ports(const Ports&) = delete;
  ~Ports() { release(); }

  int first() const { return first_; }

 private:
  bool reserve(int port);
  void release();

  int first_ = 0;
  std::vector<int> locks_;
};

// A new folder under TMPDIR, removed on destruction unless OSTRACA_TEST_KEEP is set.
class TemporaryFolder {
 public:
  TemporaryFolder();
  TemporaryFolder(const TemporaryFolder&) = delete;
  ~TemporaryFolder();

  const std::string& path() const { return path_; }

 private:
  std::string path_;
};

std::string read_file(const std::string& path);  // Throws Error(FileNotOpen).
void write_file(const std::string& path, std::string_view contents);

// Long enough for a sanitizer build on a busy machine: only a failing test waits this long.
inline constexpr std::chrono::seconds kPatience{90};

// Polls until `condition` holds. An Error that it throws counts as "not yet". At the timeout,
// throws Error(ExceededTimeLimit) with `what` and the last such error.
void poll_until(std::string_view what, FunctionRef<bool()> condition,
                std::chrono::milliseconds timeout = kPatience);

}  // namespace ostraca::test
