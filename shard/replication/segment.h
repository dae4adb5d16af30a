#pragma once

#include <mutex>

#include "shard/replication/disk.h"
#include "shard/replication/log_outline.h"

namespace ostraca::replication {

// One file of the log: a header that describes the log before it, then consecutive entries.
// Bytes are written once in a file's life, and each life has a random salt that marks its records,
// so what an earlier life left behind is never taken for an entry. docs/replication.md has the
// format. Damage throws Error(ChecksumMismatch).
// Threading: one thread writes, and any may call read() and the accessors meanwhile.
class Segment {
 public:
  // Writes the header into `file`, whatever it holds, and only then names it `path`.
  // `starts_afresh` makes it replace all earlier segments.
  Segment(File file, std::string path, LogBase base, bool starts_afresh);
  // Reads only the header.
  explicit Segment(std::string path);

  // Adds the entries to `log`, and returns the highest commit index noted with them. They must
  // reach `through` if that is given; otherwise this is the last segment, and may end in a torn
  // write. A record with one flipped bit is mended.
  Index recover(std::optional<Index> through, LogOutline& log);

  // Writes and syncs as many as fit, and returns how many. An empty segment takes one of any size.
  std::size_t append(std::span<const Entry> entries, Index commit, std::uint64_t capacity);
  // Adds a record that shows all before it to be complete.
  void seal(Index commit);
  // Frees what writing needs. A segment that was opened, not made, is finished already.
  void finish() { appender_.reset(); }

  // The entries of [first, last], as far as about `max_bytes` and this segment go.
  std::vector<Entry> read(Index first, Index last, std::size_t max_bytes) const;

  const LogBase& base() const { return base_; }
  bool starts_afresh() const { return starts_afresh_; }
  const File& file() const { return file_; }
  Index last() const;  // That is synced.
  std::uint64_t used_bytes() const;
  std::uint64_t bytes_per_sync() const;

 private:
  struct Record;
  struct Mark {
    Index index = 0;
    std::uint64_t offset = 0;
  };

  Record make_record(const Entry& entry, Index commit) const;
  void write_record(const Entry& entry, Index commit);
  std::optional<Record> parse_header(std::string_view bytes) const;
  std::optional<Record> parse_record(std::string_view bytes) const;
  std::optional<Record> mend_record(std::span<char> bytes) const;
  void write_again(std::uint64_t offset, std::string_view bytes) const;
  bool has_later_write(std::string_view contents, std::uint64_t offset) const;
  void note_entry(std::uint64_t record_bytes);
  [[noreturn]] void fail_damaged(std::uint64_t offset) const;

  File file_;
  std::optional<Appender> appender_;
  LogBase base_;
  bool starts_afresh_ = false;
  std::uint64_t salt_ = 0;

  mutable std::mutex mutex_;  // Guards changes to the rest, and reads by other threads.
  Index last_ = 0;
  std::uint64_t end_ = 0;
  std::uint64_t syncs_ = 0;
  std::vector<Mark> marks_;  // Where some of the entries start, the first among them.
};

}  // namespace ostraca::replication
