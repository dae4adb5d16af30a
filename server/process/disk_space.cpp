#include "server/process/disk_space.h"

#include <fcntl.h>
#include <sys/statvfs.h>

#include <algorithm>
#include <mutex>
#include <thread>
#include <utility>

#include "proto/error.h"
#include "server/log.h"
#include "server/net/task.h"
#include "server/process/files.h"

namespace ostraca::disk {
namespace {

using std::chrono::milliseconds;

constexpr int kMegabyteShift = 20;
// More than the write buffers, a log segment and the writes under way can take.
constexpr std::uint64_t kDefaultReserveBytes = std::uint64_t{500} << kMegabyteShift;
constexpr std::uint64_t kMaxBallastBytes = std::uint64_t{64} << kMegabyteShift;
// A disk with more than this many reserves free goes without ballast.
constexpr std::uint64_t kBallastRange = 8;
// Or the ballast of several nodes on one disk would by itself bring them all down to the reserve.
constexpr std::uint64_t kLeastReservesForBallast = 2;
// The next look comes before writes of this speed could reach the reserve.
constexpr std::uint64_t kFastestBytesPerMilli = std::uint64_t{2} << kMegabyteShift;
constexpr milliseconds kShortestPause{25};
constexpr milliseconds kLongestPause{1000};

std::atomic<Watch::Impl*> watch = nullptr;
std::atomic<bool> low = false;

struct Reading {
  std::uint64_t free_bytes;
  std::uint64_t reserve_bytes;
};

}  // namespace

struct Watch::Impl {
  Impl(std::string folder, const std::atomic<std::int64_t>& reserve_megabytes)
      : folder(std::move(folder)), reserve_megabytes(reserve_megabytes) {}

  // A file system that cannot tell is taken to have room, until a write says otherwise.
  Reading read() const {
    struct statvfs disk{};
    if (::statvfs(folder.c_str(), &disk) != 0 || disk.f_blocks == 0) return {INT64_MAX, 0};
    const std::uint64_t chosen = static_cast<std::uint64_t>(reserve_megabytes) << kMegabyteShift;
    return {
        disk.f_bavail * disk.f_frsize,
        chosen != 0 ? chosen : std::min(kDefaultReserveBytes, disk.f_blocks * disk.f_frsize / 8)};
  }

  // Returns when to look again.
  milliseconds look() {
    const auto [free, reserve] = read();
    const std::lock_guard lock(mutex);
    // The margin keeps a file that comes and goes from switching writes off and on.
    set_low(blocked_writes > 0 || free < reserve + (low ? reserve / 8 : 0), free);
    if (free > 2 * kBallastRange * reserve) {
      ballast = {};
    } else if (!low && free > kLeastReservesForBallast * reserve &&
               free < kBallastRange * reserve) {
      take_ballast(std::min(reserve / 4, kMaxBallastBytes));
    }
    const milliseconds safe((free - std::min(free, reserve)) / kFastestBytesPerMilli);
    return std::clamp(safe, kShortestPause, kLongestPause);
  }

  // These two need the mutex.
  void set_low(bool is_now, std::uint64_t free_bytes) {
    if (low.exchange(is_now) == is_now) return;
    log::warning("The disk of {} has {} MB free, so writes that add data are {}", folder,
                 free_bytes >> kMegabyteShift, is_now ? "refused" : "taken again");
  }

  // Room to give up if another program takes the reserve. It has no name, so a crash gives it up
  // too.
  void take_ballast(std::uint64_t bytes) {
    if (ballast.get() >= 0) return;
    Descriptor file(::open(folder.c_str(), O_TMPFILE | O_WRONLY | O_CLOEXEC, 0600));
    if (file.get() < 0 || ::fallocate(file.get(), 0, 0, static_cast<off_t>(bytes)) != 0) return;
    ballast = std::move(file);
  }

  void note_blocked(int change) {
    const std::lock_guard lock(mutex);
    blocked_writes += change;
    if (change < 0) return;
    set_low(true, 0);
    ballast = {};
  }

  const std::string folder;
  const std::atomic<std::int64_t>& reserve_megabytes;
  std::mutex mutex;
  Descriptor ballast;
  int blocked_writes = 0;
  net::TaskGroup tasks;
};

Watch::Watch(std::string folder, const std::atomic<std::int64_t>& reserve_megabytes)
    : impl_(std::make_unique<Impl>(std::move(folder), reserve_megabytes)) {
  INVARIANT(watch == nullptr);
  watch = impl_.get();
  impl_->tasks.spawn_thread("disk-space", [this, pause = impl_->look()]() mutable {
    for (;; pause = impl_->look()) net::sleep_for(pause);
  });
}

Watch::~Watch() {
  impl_->tasks.stop();
  watch = nullptr;
  low = false;
}

Document Watch::describe() const {
  const Reading reading = impl_->read();
  return {{"freeBytes", static_cast<std::int64_t>(reading.free_bytes)},
          {"reserveBytes", static_cast<std::int64_t>(reading.reserve_bytes)},
          {"low", is_low()}};
}

bool is_low() { return low.load(std::memory_order_relaxed); }

void require_room() {
  if (!is_low()) return;
  fail(ErrorCode::kOutOfDiskSpace,
       "This node's disk is nearly full (minFreeDiskMB); reads, deletes and drops still work");
}

bool can_lend(std::uint64_t bytes) {
  const Watch::Impl* watched = watch;
  if (watched == nullptr) return true;
  const Reading reading = watched->read();
  return reading.free_bytes >= bytes + std::min(reading.reserve_bytes, kDefaultReserveBytes) / 4;
}

void insist(FunctionRef<void()> write) {
  for (bool is_first = true;; is_first = false) {
    try {
      return write();
    } catch (const Error& error) {
      if (error.code() != ErrorCode::kOutOfDiskSpace || watch == nullptr) throw;
      if (is_first) log::error("Waiting for room on the disk: {}", error.what());
    }
    watch.load()->note_blocked(1);
    std::this_thread::sleep_for(kShortestPause);
    watch.load()->note_blocked(-1);
  }
}

}  // namespace ostraca::disk
