#include "shard/storage/patient_files.h"

#include <fcntl.h>
#include <rocksdb/file_system.h>
#include <rocksdb/listener.h>
#include <rocksdb/options.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <chrono>
#include <cstdarg>
#include <cstdio>
#include <string>

#include "proto/error.h"
#include "server/log.h"
#include "server/process/disk_space.h"
#include "server/process/files.h"
#include "shard/storage/manifest.h"

namespace ostraca::shard {
namespace {

using rocksdb::IODebugContext;
using rocksdb::IOOptions;
using rocksdb::IOStatus;

using Clock = std::chrono::steady_clock;

constexpr std::size_t kMaxLogLineBytes = 1024;
constexpr std::chrono::seconds kRest{10};
// The compaction that clears out a dropped table may keep next to nothing, and must get through.
constexpr std::uint64_t kAlwaysLentBytes = std::uint64_t{1} << 20;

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

[[noreturn]] void fail_starved(std::string_view path) {
  fail(ErrorCode::kOutOfDiskSpace, "no room to compact into {}", path);
}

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
class PatientFile : public rocksdb::FSWritableFile {
 public:
  PatientFile(std::string path, const rocksdb::FileOptions& options)
      : FSWritableFile(options), path_(std::move(path)) {
    disk::insist([this] { file_ = Descriptor::open(path_, O_WRONLY | O_CREAT | O_TRUNC); });
  }

  using FSWritableFile::Append;
  IOStatus Append(const rocksdb::Slice& bytes, const IOOptions&, IODebugContext*) override {
    return attempt([&] {
      write(bytes.ToStringView());
      size_ += bytes.size();
    });
  }

  IOStatus Flush(const IOOptions&, IODebugContext*) override { return IOStatus::OK(); }

  IOStatus Sync(const IOOptions&, IODebugContext*) override {
    return attempt([this] {
      require_whole();
      sync();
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
    return attempt([this] { require_whole(); });
  }

  std::uint64_t GetFileSize(const IOOptions&, IODebugContext*) override { return size_; }
  bool IsSyncThreadSafe() const override { return true; }

 protected:
  virtual void write(std::string_view bytes) {
    disk::insist([&] { file_.write_at(size_, bytes, path_); });
  }
  virtual void sync() {
    if (::fdatasync(file_.get()) != 0) fail_with_errno("sync", path_);
  }
  virtual void require_whole() const {}

  std::string path_;
  Descriptor file_;
  std::uint64_t size_ = 0;
};

// RocksDB aborts if it ever uses a file after a failed append. So one that has given up drops the
// rest, and says so at the sync, which comes last.
class CompactionOutput final : public PatientFile {
 public:
  using PatientFile::PatientFile;

 private:
  void write(std::string_view bytes) override {
    if (has_given_up_ || try_write(bytes)) return;
    has_given_up_ = true;
    gave_up_at = Clock::now();
    log::warning("A compaction is put off for want of room on the disk");
    if (::ftruncate(file_.get(), 0) != 0) fail_with_errno("empty", path_);
  }

  bool try_write(std::string_view bytes) const {
    if (size_ + bytes.size() > kAlwaysLentBytes && !disk::can_lend(bytes.size())) return false;
    try {
      file_.write_at(size_, bytes, path_);
      return true;
    } catch (const Error& error) {
      if (error.code() != ErrorCode::kOutOfDiskSpace) throw;
      return false;
    }
  }

  void require_whole() const override {
    if (has_given_up_) fail_starved(path_);
  }

  bool has_given_up_ = false;
};

class Manifest final : public PatientFile {
 public:
  using PatientFile::PatientFile;

 private:
  void write(std::string_view bytes) override {
    PatientFile::write(bytes);
    seal_.add(bytes);
  }

  void sync() override {
    PatientFile::sync();
    disk::insist([this] { seal_.save(); });
  }

  ManifestSeal seal_{path_};
};

std::unique_ptr<PatientFile> create(const std::string& path, const rocksdb::FileOptions& options) {
  if (is_manifest(path)) return std::make_unique<Manifest>(path, options);
  if (path != announced_compaction_output) return std::make_unique<PatientFile>(path, options);
  if (Clock::now() < gave_up_at.load() + kRest) fail_starved(path);
  return std::make_unique<CompactionOutput>(path, options);
}

// RocksDB's own log file is one that it does use after a failed append.
class Relay final : public rocksdb::Logger {
 public:
  Relay() : Logger(rocksdb::WARN_LEVEL) {}

  void LogHeader(const char*, va_list) override {}

  using Logger::Logv;
  void Logv(const char* format, va_list values) override {
    if (are_compactions_starved()) return;  // It would repeat that every second.
    std::array<char, kMaxLogLineBytes> line{};
    std::vsnprintf(line.data(), line.size(), format, values);
    log::info("RocksDB: {}", line.data());
  }
};

class PatientFileSystem final : public rocksdb::FileSystemWrapper {
 public:
  PatientFileSystem() : FileSystemWrapper(Default()) {}

  const char* Name() const override { return "ostraca.PatientFileSystem"; }

  IOStatus NewWritableFile(const std::string& path, const rocksdb::FileOptions& options,
                           std::unique_ptr<rocksdb::FSWritableFile>* file,
                           IODebugContext*) override {
    return attempt([&] { *file = create(path, options); });
  }

  IOStatus DeleteFile(const std::string& path, const IOOptions& options,
                      IODebugContext* context) override {
    IOStatus status = FileSystemWrapper::DeleteFile(path, options, context);
    if (status.ok() && is_manifest(path)) remove_seal(path);
    return status;
  }
};

}  // namespace

void use_patient_files(rocksdb::DBOptions& options) {
  // Never destroyed, as RocksDB's own is not.
  static rocksdb::Env* const environment =
      rocksdb::NewCompositeEnv(std::make_shared<PatientFileSystem>()).release();
  options.env = environment;
  options.listeners.push_back(std::make_shared<CompactionMarker>());
  options.info_log = std::make_shared<Relay>();
}

// The next attempt comes a while after the rest, and takes a while to fail.
bool are_compactions_starved() { return Clock::now() < gave_up_at.load() + 6 * kRest; }

void retry_compactions() {
  if (are_compactions_starved()) gave_up_at = Clock::now() - kRest;
}

}  // namespace ostraca::shard
