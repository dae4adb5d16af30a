#include "shard/storage/patient_files.h"

#include <fcntl.h>
#include <rocksdb/file_system.h>
#include <rocksdb/listener.h>
#include <unistd.h>

#include <atomic>
#include <chrono>
#include <string>

#include "proto/error.h"
#include "server/process/disk_space.h"
#include "server/process/files.h"

namespace ostraca::shard {
namespace {

using rocksdb::IODebugContext;
using rocksdb::IOOptions;
using rocksdb::IOStatus;

using Clock = std::chrono::steady_clock;

constexpr std::chrono::seconds kRest{10};

std::atomic<Clock::time_point> gave_up_at = Clock::time_point::min();

// RocksDB announces a table file on the thread that then creates it.
thread_local std::string announced_compaction_output;

class CompactionMarker final : public rocksdb::EventListener {
 public:
  void OnTableFileCreationStarted(const rocksdb::TableFileCreationBriefInfo& file) override {
    if (file.reason != rocksdb::TableFileCreationReason::kCompaction) return;
    announced_compaction_output = file.file_path;
  }
};

IOStatus attempt(FunctionRef<void()> work) {
  try {
    work();
    return IOStatus::OK();
  } catch (const Error& error) {
    if (error.code() == ErrorCode::kOutOfDiskSpace) return IOStatus::NoSpace(error.what());
    return IOStatus::IOError(error.what());
  }
}

// RocksDB's own cannot go on after a write that was cut short.
class PatientFile final : public rocksdb::FSWritableFile {
 public:
  PatientFile(std::string path, const rocksdb::FileOptions& options)
      : FSWritableFile(options),
        path_(std::move(path)),
        may_give_up_(path_ == announced_compaction_output) {
    take_room(0, [this] { file_ = Descriptor::open(path_, O_WRONLY | O_CREAT | O_TRUNC); });
  }

  using FSWritableFile::Append;
  IOStatus Append(const rocksdb::Slice& bytes, const IOOptions&, IODebugContext*) override {
    return attempt([&] {
      take_room(bytes.size(), [&] { file_.write_at(size_, bytes.ToStringView(), path_); });
      size_ += bytes.size();
    });
  }

  IOStatus Flush(const IOOptions&, IODebugContext*) override { return IOStatus::OK(); }

  IOStatus Sync(const IOOptions&, IODebugContext*) override {
    return attempt([this] {
      if (::fdatasync(file_.get()) != 0) fail_with_errno("sync", path_);
    });
  }

  // Only a head start for Sync(), which reports any failure.
  IOStatus RangeSync(std::uint64_t offset, std::uint64_t count, const IOOptions&,
                     IODebugContext*) override {
    ::sync_file_range(file_.get(), static_cast<off_t>(offset), static_cast<off_t>(count),
                      SYNC_FILE_RANGE_WRITE);
    return IOStatus::OK();
  }

  IOStatus Close(const IOOptions&, IODebugContext*) override {
    file_ = {};
    return IOStatus::OK();
  }

  std::uint64_t GetFileSize(const IOOptions&, IODebugContext*) override { return size_; }
  bool IsSyncThreadSafe() const override { return true; }

 private:
  void take_room(std::uint64_t bytes, FunctionRef<void()> write) const {
    if (!may_give_up_) return disk::insist(write);
    if (Clock::now() >= gave_up_at.load() + kRest) {
      if (disk::can_lend(bytes)) return write();
      gave_up_at = Clock::now();
    }
    fail(ErrorCode::kOutOfDiskSpace, "no room to compact into {}", path_);
  }

  std::string path_;
  bool may_give_up_;
  Descriptor file_;
  std::uint64_t size_ = 0;
};

class PatientFileSystem final : public rocksdb::FileSystemWrapper {
 public:
  PatientFileSystem() : FileSystemWrapper(Default()) {}

  const char* Name() const override { return "ostraca.PatientFileSystem"; }

  IOStatus NewWritableFile(const std::string& path, const rocksdb::FileOptions& options,
                           std::unique_ptr<rocksdb::FSWritableFile>* file,
                           IODebugContext*) override {
    return attempt([&] { *file = std::make_unique<PatientFile>(path, options); });
  }
};

}  // namespace

// Never destroyed, as RocksDB's own is not.
rocksdb::Env* patient_environment() {
  static rocksdb::Env* const instance =
      rocksdb::NewCompositeEnv(std::make_shared<PatientFileSystem>()).release();
  return instance;
}

// The next attempt comes a while after the rest, and takes a while to fail.
bool are_compactions_starved() { return Clock::now() < gave_up_at.load() + 6 * kRest; }

void retry_compactions() {
  if (are_compactions_starved()) gave_up_at = Clock::now() - kRest;
}

std::shared_ptr<rocksdb::EventListener> make_compaction_marker() {
  return std::make_shared<CompactionMarker>();
}

}  // namespace ostraca::shard
