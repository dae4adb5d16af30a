#include "shard/replication/segment.h"

#include <fcntl.h>

#include <algorithm>
#include <array>
#include <cstddef>

#include "proto/error.h"
#include "server/log.h"
#include "server/process/disk_space.h"
#include "shard/replication/flipped_bit.h"

namespace ostraca::replication {
namespace {

constexpr std::array<char, 8> kMagic = {'O', 'S', 'T', 'R', 'L', 'O', 'G', '1'};
constexpr std::uint32_t kSealKind = 0xFF;
constexpr std::uint64_t kMarkSpacingBytes = std::uint64_t{64} << 10U;

struct Header {
  std::array<char, 8> magic = kMagic;
  std::uint64_t checksum = 0;  // Of all that follows, the encoded base included.
  std::uint64_t salt = 0;
  std::uint32_t starts_afresh = 0;
  std::uint32_t base_bytes = 0;
};

}  // namespace

struct Segment::Record {
  std::uint64_t salt = 0;
  Index index = 0;
  Term term = 0;
  Index commit = 0;
  std::uint64_t payload_checksum = 0;
  std::uint32_t payload_bytes = 0;
  std::uint32_t synced_bytes = 0;  // This much of the file was durable before it was written.
  std::uint32_t kind : 8 = 0;
  std::uint32_t payload_locator : kFlipLocatorBits = 0;
  std::uint32_t checksum = 0;  // Of the fields above.

  std::uint32_t expected_checksum() const {
    const std::string_view fields(reinterpret_cast<const char*>(this), offsetof(Record, checksum));
    return static_cast<std::uint32_t>(replication::checksum(fields));
  }
  std::size_t total_bytes() const { return sizeof(Record) + payload_bytes; }
  // `bytes` starts with this record.
  Entry to_entry(std::string_view bytes) const {
    return {index, term, static_cast<EntryKind>(kind), bytes.substr(sizeof(Record), payload_bytes)};
  }
};

Segment::Segment(File file, std::string path, LogBase base, bool starts_afresh)
    : file_(std::move(file)),
      base_(std::move(base)),
      starts_afresh_(starts_afresh),
      salt_(random_bits() | 1U),
      last_(base_.index) {
  const Buffer encoded = base_.encode();
  Buffer bytes;
  bytes.put(Header{.salt = salt_,
                   .starts_afresh = starts_afresh ? 1U : 0U,
                   .base_bytes = static_cast<std::uint32_t>(encoded.size())});
  bytes.append(encoded.view());
  store(bytes.data() + offsetof(Header, checksum),
        checksum(bytes.view().substr(offsetof(Header, salt))));
  appender_.emplace(file_.path());
  appender_->append(bytes.view());
  appender_->sync();
  file_.rename(std::move(path));
  end_ = bytes.size();
}

Segment::Segment(std::string path) : file_(std::move(path), O_RDWR) {
  const std::uint64_t file_bytes = file_.size();
  if (file_bytes < sizeof(Header)) fail_damaged(0);
  Buffer bytes;
  file_.read(0, {bytes.extend(sizeof(Header)), sizeof(Header)});
  const auto header = load<Header>(bytes.data());
  if (header.magic != kMagic || header.base_bytes > file_bytes - sizeof(Header)) fail_damaged(0);
  file_.read(sizeof(Header), {bytes.extend(header.base_bytes), header.base_bytes});
  if (header.checksum != checksum(bytes.view().substr(offsetof(Header, salt)))) fail_damaged(0);
  base_ = LogBase::decode(bytes.view().substr(sizeof(Header)));
  starts_afresh_ = header.starts_afresh != 0;
  salt_ = header.salt;
  last_ = base_.index;
  end_ = bytes.size();
}

Index Segment::recover(std::optional<Index> through, LogOutline& log) {
  Buffer contents;
  const std::uint64_t file_bytes = file_.size();
  file_.read(0, {contents.extend(file_bytes), file_bytes});
  Index commit = 0;
  std::uint64_t last_write = end_;
  while (last_ != through) {
    const std::string_view rest = contents.view().substr(end_);
    std::optional<Record> record = parse_record(rest);
    if (!record) record = mend_record({contents.data() + end_, rest.size()});
    if (!record) {
      if (through || has_later_write(contents.view(), end_)) fail_damaged(end_);
      break;
    }
    commit = std::max(commit, record->commit);
    if (record->kind == kSealKind && !through) break;
    if (record->index != last_ + 1 || record->term < log.last_term()) fail_damaged(end_);
    if (record->kind > static_cast<std::uint32_t>(EntryKind::kMembership)) fail_damaged(end_);
    log.append(record->to_entry(rest));
    last_write = std::min<std::uint64_t>(record->synced_bytes, end_);
    note_entry(record->total_bytes());
  }
  // The last write may be only in the kernel's cache, and is about to count as stored. If its sync
  // failed, the kernel takes it for clean, and another sync alone would do nothing.
  if (!through) write_again(last_write, contents.view().substr(last_write, end_ - last_write));
  return commit;
}

// Above all for the last write, where a flipped bit would pass for a tear, and an acknowledged
// entry be dropped. `bytes` start at end_.
std::optional<Segment::Record> Segment::mend_record(std::span<char> bytes) const {
  const std::string_view view(bytes.data(), bytes.size());
  if (view.size() < sizeof(Record)) return std::nullopt;
  const auto is_whole = [&] { return parse_record(view).has_value(); };
  const std::optional<Record> header = parse_header(view);
  std::optional<std::size_t> at;
  if (!header) {
    at = undo_any_flip(bytes.first(sizeof(Record)), is_whole);
  } else if (header->total_bytes() <= bytes.size()) {
    const std::span<char> payload = bytes.subspan(sizeof(Record), header->payload_bytes);
    at = undo_flip(payload, header->payload_locator, is_whole);
    if (at) *at += sizeof(Record);
  }
  if (!at) return std::nullopt;
  write_again(end_ + *at, view.substr(*at, 1));
  log::warning("mended a flipped bit at byte {} of {}", end_ + *at, file_.path());
  return parse_record(view);
}

void Segment::write_again(std::uint64_t offset, std::string_view bytes) const {
  disk::insist([&] { file_.write(offset, bytes); });
  file_.sync();
}

// The records of one write may reach the disk in any order, but a later write began only after
// the sync. So a record from one proves that the bytes at `offset` were once whole.
bool Segment::has_later_write(std::string_view contents, std::uint64_t offset) const {
  const std::string_view salt(reinterpret_cast<const char*>(&salt_), sizeof salt_);
  for (std::size_t at = contents.find(salt, offset); at != std::string_view::npos;
       at = contents.find(salt, at + 1)) {
    const std::optional<Record> record = parse_header(contents.substr(at));
    if (record && record->synced_bytes > offset) return true;
  }
  return false;
}

std::optional<Segment::Record> Segment::parse_header(std::string_view bytes) const {
  if (bytes.size() < sizeof(Record)) return std::nullopt;
  const auto record = load<Record>(bytes.data());
  if (record.salt != salt_ || record.checksum != record.expected_checksum()) return std::nullopt;
  return record;
}

std::optional<Segment::Record> Segment::parse_record(std::string_view bytes) const {
  const std::optional<Record> record = parse_header(bytes);
  if (!record || record->total_bytes() > bytes.size()) return std::nullopt;
  if (record->payload_checksum != checksum(record->to_entry(bytes).payload)) return std::nullopt;
  return record;
}

Segment::Record Segment::make_record(const Entry& entry, Index commit) const {
  Record record{.salt = salt_,
                .index = entry.index,
                .term = entry.term,
                .commit = std::min(commit, entry.index),
                .payload_checksum = checksum(entry.payload),
                .payload_bytes = static_cast<std::uint32_t>(entry.payload.size()),
                .synced_bytes = static_cast<std::uint32_t>(end_),
                .kind = static_cast<std::uint32_t>(entry.kind),
                .payload_locator = flip_locator(entry.payload)};
  record.checksum = record.expected_checksum();
  return record;
}

std::size_t Segment::append(std::span<const Entry> entries, Index commit, std::uint64_t capacity) {
  std::uint64_t end = end_;
  std::size_t count = 0;
  for (const Entry& entry : entries) {
    end += sizeof(Record) + entry.payload.size();
    if (end > capacity && entry.index > base_.index + 1) break;
    write_record(entry, commit);
    ++count;
  }
  if (count == 0) return 0;
  appender_->sync();

  const std::lock_guard lock(mutex_);
  for (const Entry& entry : entries.first(count)) note_entry(sizeof(Record) + entry.payload.size());
  ++syncs_;
  return count;
}

void Segment::seal(Index commit) {
  write_record({.index = last_, .kind = static_cast<EntryKind>(kSealKind)}, commit);
  appender_->sync();
}

void Segment::write_record(const Entry& entry, Index commit) {
  const Record record = make_record(entry, commit);
  appender_->append({reinterpret_cast<const char*>(&record), sizeof record});
  appender_->append(entry.payload);
}

void Segment::note_entry(std::uint64_t record_bytes) {
  ++last_;
  if (marks_.empty() || end_ - marks_.back().offset >= kMarkSpacingBytes) {
    marks_.push_back({last_, end_});
  }
  end_ += record_bytes;
}

std::vector<Entry> Segment::read(Index first, Index last, std::size_t max_bytes) const {
  std::unique_lock lock(mutex_);
  if (first <= base_.index || first > last_) return {};
  auto mark = std::ranges::upper_bound(marks_, first, {}, &Mark::index);
  const Mark start = *std::prev(mark);
  while (mark != marks_.end() && mark->index <= last && mark->offset - start.offset < max_bytes) {
    ++mark;
  }
  const std::size_t size = (mark == marks_.end() ? end_ : mark->offset) - start.offset;
  lock.unlock();

  const auto bytes = std::make_shared<Buffer>();
  file_.read(start.offset, {bytes->extend(size), size});
  std::vector<Entry> entries;
  std::size_t at = 0;
  for (Index index = start.index; index <= last && at < size; ++index) {
    const std::string_view rest = bytes->view().substr(at);
    const std::optional<Record> record = parse_record(rest);
    if (!record || record->index != index) fail_damaged(start.offset + at);
    at += record->total_bytes();
    if (index < first) continue;
    entries.push_back(record->to_entry(rest));
    entries.back().owner = bytes;
  }
  return entries;
}

Index Segment::last() const {
  const std::lock_guard lock(mutex_);
  return last_;
}

std::uint64_t Segment::used_bytes() const {
  const std::lock_guard lock(mutex_);
  return end_;
}

std::uint64_t Segment::bytes_per_sync() const {
  const std::lock_guard lock(mutex_);
  return end_ / (syncs_ + 1);
}

void Segment::fail_damaged(std::uint64_t offset) const {
  fail(ErrorCode::kChecksumMismatch, "the replication log is damaged at byte {} of {}", offset,
       file_.path());
}

}  // namespace ostraca::replication
