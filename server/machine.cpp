#include "server/machine.h"

#include <fcntl.h>
#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <cstdlib>
#include <string>
#include <system_error>
#include <thread>
#include <utility>

#include "proto/error.h"
#include "server/net/task.h"
#include "server/parameters.h"
#include "server/process/disk_space.h"
#include "server/process/files.h"
#include "server/process/options.h"
#include "server/process/resources.h"

namespace ostraca {
namespace {

// Closing a larger file, which frees its blocks, takes too long for an event loop.
constexpr std::uint64_t kMaxBytesClosedInPlace = std::uint64_t{4} << 20;

class NamelessFile final : public query::SpillFile {
 public:
  explicit NamelessFile(const std::string& folder) : path_(folder + "/ostraca-spill-XXXXXX") {
    net::run_blocking([this] {
      // The file is readable only by its owner, and has a name only between these two calls.
      file_ = Descriptor(::mkostemp(path_.data(), O_CLOEXEC));
      if (file_.get() < 0 || ::unlink(path_.c_str()) != 0) fail_with_errno("create", path_);
    });
  }

  ~NamelessFile() override {
    if (size_ <= kMaxBytesClosedInPlace) return;
    try {
      std::thread([closed_there = std::move(file_)] {}).detach();
    } catch (const std::system_error&) {
      file_ = {};
    }
  }

  void append(std::string_view bytes) override {
    if (disk::is_low()) {
      fail(ErrorCode::kOutOfDiskSpace, "There is no room on the disk for a query to spill");
    }
    transfer("write", bytes.size(), [&](std::size_t done) {
      return ::write(file_.get(), bytes.data() + done, bytes.size() - done);
    });
    size_ += bytes.size();
  }

  void read(std::uint64_t offset, std::span<char> bytes) override {
    transfer("read", bytes.size(), [&](std::size_t done) {
      return ::pread(file_.get(), bytes.data() + done, bytes.size() - done,
                     static_cast<off_t>(offset + done));
    });
  }

 private:
  void transfer(std::string_view action, std::size_t size,
                FunctionRef<ssize_t(std::size_t done)> step) const {
    net::run_blocking([&] {
      for (std::size_t done = 0; done < size;) {
        const ssize_t count = step(done);
        if (count > 0) {
          done += static_cast<std::size_t>(count);
        } else if (count == 0 || errno != EINTR) {
          fail_with_errno(action, path_);
        }
      }
    });
  }

  std::string path_;
  Descriptor file_;
  std::uint64_t size_ = 0;
};

// Since Linux 6.12 a thread that yields may forfeit the rest of its time slice, which at the usual
// length would leave a scan a small share of a busy machine. Older kernels ignore the request.
void ask_for_short_slices() {
  constexpr std::uint64_t kShortestSliceNanos = 100'000;
  struct Attributes {  // The kernel's sched_attr, which the C library does not declare.
    std::uint32_t size = sizeof(Attributes);
    std::uint32_t policy = 0;
    std::uint64_t flags = 0;
    std::int32_t nice = 0;
    std::uint32_t priority = 0;
    std::uint64_t runtime = 0;
    std::uint64_t deadline = 0;
    std::uint64_t period = 0;
  } attributes;
  if (::syscall(SYS_sched_getattr, 0, &attributes, sizeof attributes, 0) != 0) return;
  if (attributes.policy != SCHED_OTHER && attributes.policy != SCHED_BATCH) return;
  attributes.runtime = kShortestSliceNanos;
  ::syscall(SYS_sched_setattr, 0, &attributes, 0);
}

// Counts threads as busy while it lives: as many as are wanted and idle, but at least one.
class Reservation {
 public:
  Reservation(std::atomic<std::size_t>& busy, std::size_t cores, std::size_t wanted)
      : busy_(busy),
        count_(std::clamp<std::size_t>(cores - std::min(cores, busy.load()), 1, wanted)) {
    busy_ += count_;
  }
  ~Reservation() { busy_ -= count_; }
  Reservation(const Reservation&) = delete;
  Reservation& operator=(const Reservation&) = delete;

  std::size_t count() const { return count_; }

 private:
  std::atomic<std::size_t>& busy_;
  std::size_t count_;
};

class LocalMachine final : public query::Machine {
 public:
  LocalMachine(std::string folder, const Parameters& parameters)
      : folder_(std::move(folder)), parameters_(parameters) {}

  std::unique_ptr<query::SpillFile> create_spill_file() const override {
    return std::make_unique<NamelessFile>(folder_);
  }

  std::size_t cores() const override {
    const std::int64_t chosen = parameters_.query_threads;
    return chosen > 0 ? static_cast<std::size_t>(chosen) : hardware_cores_;
  }

  bool is_large_scan(std::int64_t documents) const override {
    return documents >= parameters_.parallel_scan_documents;
  }

  void run_aside(std::size_t threads, FunctionRef<void()> work) const override {
    if (net::Loop::current() == nullptr) return work();
    const Reservation reserved(busy_, cores(), threads);
    net::run_concurrently(reserved.count(), [work](std::size_t) { net::run_blocking(work); });
  }

  void give_way() const override {
    thread_local bool has_short_slices = false;
    if (!std::exchange(has_short_slices, true)) ask_for_short_slices();
    net::yield();
  }

  void return_freed_memory() const override { ostraca::return_freed_memory(); }

 private:
  std::string folder_;
  const Parameters& parameters_;
  std::size_t hardware_cores_ = std::max(1U, std::thread::hardware_concurrency());
  mutable std::atomic<std::size_t> busy_ = 0;
};

std::string spill_folder(const Options& options) {
  if (!options.db_path.empty()) return options.db_path;
  const char* chosen = std::getenv("TMPDIR");
  // Unlike /tmp, this is never kept in memory.
  return chosen != nullptr && *chosen != '\0' ? chosen : "/var/tmp";
}

}  // namespace

std::unique_ptr<query::Machine> make_machine(const Options& options, const Parameters& parameters) {
  return std::make_unique<LocalMachine>(spill_folder(options), parameters);
}

}  // namespace ostraca
