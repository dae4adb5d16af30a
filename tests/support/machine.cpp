#include "tests/support/machine.h"

#include <netinet/in.h>
#include <sys/socket.h>
#include <unistd.h>

#include <cstdio>
#include <filesystem>
#include <fstream>
#include <sstream>
#include <thread>

#include "proto/error.h"

namespace ostraca::test {
namespace {

constexpr int kFirstPort = 21000;
constexpr int kLastPort = 26999;
constexpr std::chrono::milliseconds kFirstPause{5};
constexpr std::chrono::milliseconds kLongestPause{50};

// Returns -1 if the port is taken.
int bind_socket(int type, int port) {
  const int descriptor = socket(AF_INET, type | SOCK_CLOEXEC, 0);
  const int reuse = type == SOCK_STREAM ? 1 : 0;
  setsockopt(descriptor, SOL_SOCKET, SO_REUSEADDR, &reuse, sizeof reuse);
  const sockaddr_in address{.sin_family = AF_INET,
                            .sin_port = htons(static_cast<std::uint16_t>(port)),
                            .sin_addr = {htonl(INADDR_LOOPBACK)}};
  if (bind(descriptor, reinterpret_cast<const sockaddr*>(&address), sizeof address) == 0) {
    return descriptor;
  }
  close(descriptor);
  return -1;
}

}  // namespace

Ports::Ports(int count) {
  int low = kFirstPort;
  int high = kLastPort;
  const char* range = std::getenv("OSTRACA_TEST_PORTS");
  if (range != nullptr && std::sscanf(range, "%d-%d", &low, &high) != 2) {
    fail(ErrorCode::kBadValue, "OSTRACA_TEST_PORTS must be FIRST-LAST, not {}", range);
  }
  // A random start makes it unlikely that an earlier test's clients still call this port.
  const int choices = high - low + 2 - count;
  const auto start = static_cast<std::uint32_t>(random_bits());
  for (std::int64_t attempt = 0; attempt < choices; ++attempt) {
    first_ = low + static_cast<int>((start + attempt) % choices);
    int reserved = 0;
    while (reserved < count && reserve(first_ + reserved)) ++reserved;
    if (reserved == count) return;
    release();
  }
  fail(ErrorCode::kOperationFailed, "no {} free ports between {} and {}", count, low, high);
}

bool Ports::reserve(int port) {
  // The UDP port of the same number is the lock: it needs no file, and dies with its holder.
  const int lock = bind_socket(SOCK_DGRAM, port);
  if (lock < 0) return false;
  locks_.push_back(lock);
  const int probe = bind_socket(SOCK_STREAM, port);
  if (probe < 0) return false;
  close(probe);
  return true;
}

void Ports::release() {
  for (const int lock : locks_) close(lock);
  locks_.clear();
}

TemporaryFolder::TemporaryFolder()
    : path_(std::filesystem::temp_directory_path() / "ostraca-test-XXXXXX") {
  if (mkdtemp(path_.data()) == nullptr) {
    fail(ErrorCode::kFileNotOpen, "cannot create {}: {}", path_, std::strerror(errno));
  }
}

TemporaryFolder::~TemporaryFolder() {
  if (std::getenv("OSTRACA_TEST_KEEP") != nullptr) {
    fmt::print(stderr, "kept {}\n", path_);
    return;
  }
  std::error_code error;
  std::filesystem::remove_all(path_, error);
  if (error) fmt::print(stderr, "cannot remove {}: {}\n", path_, error.message());
}

std::string read_file(const std::string& path) {
  const std::ifstream file(path, std::ios::binary);
  if (!file) fail(ErrorCode::kFileNotOpen, "cannot read {}", path);
  std::ostringstream contents;
  contents << file.rdbuf();
  return std::move(contents).str();
}

void write_file(const std::string& path, std::string_view contents) {
  std::ofstream file(path, std::ios::binary);
  file << contents << std::flush;
  if (!file) fail(ErrorCode::kFileStreamFailed, "cannot write {}", path);
}

void poll_until(std::string_view what, FunctionRef<bool()> condition,
                std::chrono::milliseconds timeout) {
  const auto deadline = std::chrono::steady_clock::now() + timeout;
  std::string last_error;
  for (auto pause = kFirstPause;; pause = std::min(2 * pause, kLongestPause)) {
    try {
      if (condition()) return;
    } catch (const Error& error) {
      last_error = fmt::format("; last error: {}", error.what());
    }
    if (std::chrono::steady_clock::now() >= deadline) break;
    std::this_thread::sleep_for(pause);
  }
  fail(ErrorCode::kExceededTimeLimit, "waited {} ms for {}{}", timeout.count(), what, last_error);
}

}  // namespace ostraca::test
