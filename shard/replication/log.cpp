#include "shard/replication/log.h"

#include <fcntl.h>

#include <algorithm>
#include <charconv>
#include <cstdio>
#include <optional>

#include "proto/error.h"
#include "server/log.h"
#include "server/process/damage.h"
#include "server/process/disk_space.h"

namespace ostraca::replication {
namespace {

constexpr std::string_view kSegmentSuffix = ".log";
constexpr std::string_view kSpareSuffix = ".spare";
// An empty file, named after an entry that the log has held.
constexpr std::string_view kWitnessSuffix = ".reached";
// As many as one flush of the state frees, so that a steady load creates no files.
constexpr std::size_t kMaxSpares = 4;
// With writes this large, updating a growing file's metadata costs less than writing it twice.
constexpr std::uint64_t kBulkWriteBytes = std::uint64_t{64} << 10U;
constexpr std::size_t kFillBytes = std::size_t{16} << 10U;
// A longer wait for zeros could hold up the sync of an entry.
constexpr std::uint64_t kFillSyncBytes = std::uint64_t{1} << 20U;

std::uint64_t sum_used_bytes(const std::deque<std::shared_ptr<Segment>>& segments) {
  std::uint64_t bytes = 0;
  for (const auto& segment : segments) bytes += segment->used_bytes();
  return bytes;
}

std::pair<std::uint64_t, std::string_view> split_name(const std::string& name) {
  std::uint64_t number = 0;
  const char* suffix = std::from_chars(name.data(), name.data() + name.size(), number).ptr;
  return {number, suffix};
}

}  // namespace

Log::Log(std::string directory, std::uint64_t max_segment_bytes, const LogBase& base)
    : directory_(std::move(directory)),
      max_segment_bytes_(std::clamp(max_segment_bytes, kMinSegmentBytes, kMaxSegmentBytes)),
      outline_(base) {
  create_folder(directory_);
  // A killed process may have renamed a segment and not yet made that durable.
  sync_path(directory_);
  retire(open_segments(base.index));
  recover(base.index);
  const std::vector<std::string> witnesses = check_witnesses();
  if (spares_.empty()) spares_.push_back(create_spare(kMinSegmentBytes));
  // The old last segment may end in pieces of a torn write, which new entries must not join.
  start_segment(outline_.base_at(outline_.last()), false);
  // Its header has taken over from them, and a new leader may make the log shorter.
  for (const std::string& path : witnesses) remove_file(path);
  if (!witnesses.empty()) sync_path(directory_);
}

// Returns the segments that later ones have replaced.
std::vector<Log::SegmentPtr> Log::open_segments(Index unneeded) {
  std::vector<std::string> names = list_folder(directory_);
  std::ranges::reverse(names);
  std::vector<SegmentPtr> replaced;
  std::optional<std::string> damage;
  for (const std::string& name : names) {
    const auto [number, suffix] = split_name(name);
    if (suffix != kSegmentSuffix && suffix != kSpareSuffix) continue;
    last_number_ = std::max(last_number_, number);
    const std::string path = fmt::format("{}/{}", directory_, name);
    if (suffix == kSpareSuffix) {
      spares_.emplace_back(path, O_RDWR);
      continue;
    }
    if (damage) continue;
    SegmentPtr segment;
    const Segment* next = segments_.empty() ? nullptr : segments_.front().get();
    damage = find_damage([&] { segment = std::make_shared<Segment>(path); });
    if (damage) {
      if (next != nullptr && next->base().index <= unneeded) continue;
      fail(ErrorCode::kChecksumMismatch, "{}", *damage);
    }
    if (next != nullptr && (next->starts_afresh() || next->base().index <= segment->base().index)) {
      replaced.push_back(std::move(segment));
    } else {
      segments_.push_front(std::move(segment));
    }
  }
  if (damage) {
    retire(std::exchange(replaced, {}));
    drop_before(*segments_.front(), *damage);
  }
  return replaced;
}

void Log::recover(Index unneeded) {
  for (std::size_t i = 0; i < segments_.size();) {
    Segment& segment = *segments_[i];
    const Segment* next = i + 1 < segments_.size() ? segments_[i + 1].get() : nullptr;
    if (i == 0) outline_ = LogOutline(segment.base());
    const std::optional<std::string> damage = find_damage([&] {
      const auto through = next != nullptr ? std::optional(next->base().index) : std::nullopt;
      recovered_commit_ = std::max(recovered_commit_, segment.recover(through, outline_));
      if (next == nullptr || next->base().term == outline_.last_term()) return;
      fail(ErrorCode::kChecksumMismatch, "the replication log lacks a segment before {}",
           next->file().path());
    });
    ++i;
    if (!damage) continue;
    if (next == nullptr || next->base().index > unneeded) {
      fail(ErrorCode::kChecksumMismatch, "{}", *damage);
    }
    drop_before(*next, *damage);
    for (; i > 0; --i) segments_.pop_front();
  }
}

// None is kept as a spare, since it may lie on a bad sector.
void Log::drop_before(const Segment& kept, std::string_view damage) {
  log::warning("{}; the data has those entries, so the log is cut up to entry {}", damage,
               kept.base().index);
  for (const std::string& name : list_folder(directory_)) {
    const std::string path = fmt::format("{}/{}", directory_, name);
    if (path == kept.file().path()) break;
    if (name.ends_with(kSegmentSuffix)) remove_file(path);
  }
  sync_path(directory_);
}

// Nothing within a segment shows that its last write was ever whole, if damage reaches to the end.
void Log::leave_witness(Index reached) const {
  try {
    write_file(fmt::format("{}/{}{}", directory_, reached, kWitnessSuffix), "");
    sync_path(directory_);
  } catch (const Error& error) {
    log::warning("cannot note where the log ends: {}", error.what());
  }
}

// Returns their paths.
std::vector<std::string> Log::check_witnesses() const {
  std::vector<std::string> paths;
  for (const std::string& name : list_folder(directory_)) {
    const auto [reached, suffix] = split_name(name);
    if (suffix != kWitnessSuffix) continue;
    if (outline_.last() < reached) {
      fail(ErrorCode::kChecksumMismatch,
           "the replication log had reached entry {}, but can be read only up to entry {}, in {}",
           reached, outline_.last(),
           segments_.empty() ? directory_ : segments_.back()->file().path());
    }
    paths.push_back(fmt::format("{}/{}", directory_, name));
  }
  return paths;
}

MembershipPtr Log::salvage_membership(const std::string& directory) {
  if (!path_exists(directory)) return nullptr;
  std::vector<std::string> names = list_folder(directory);
  for (; !names.empty(); names.pop_back()) {
    if (!names.back().ends_with(kSegmentSuffix)) continue;
    LogOutline outline(LogBase{});
    find_damage([&] {
      Segment segment(fmt::format("{}/{}", directory, names.back()));
      outline = LogOutline(segment.base());
      segment.recover(std::nullopt, outline);
    });
    if (outline.membership()) return outline.membership();
  }
  return nullptr;
}

void Log::append(std::span<const Entry> entries, Index commit) {
  if (const Index cut = base(); cut > outline_.base()) outline_.forget_through(cut);

  const Index previous = entries.front().index - 1;
  if (previous != outline_.last()) {
    outline_.keep_through(previous);
    start_segment(outline_.base_at(previous), false);
  }
  while (true) {
    std::unique_lock lock(mutex_);
    const SegmentPtr segment = segments_.back();
    lock.unlock();
    const std::size_t count = segment->append(entries, commit, capacity_);
    for (const Entry& entry : entries.first(count)) outline_.append(entry);
    entries = entries.subspan(count);
    if (entries.empty()) return;
    start_segment(outline_.base_at(outline_.last()), false);
  }
}

void Log::reset(const LogBase& base) {
  start_segment(base, true);
  outline_ = LogOutline(base);
}

void Log::seal(Index commit) {
  std::unique_lock lock(mutex_);
  const SegmentPtr segment = segments_.back();
  lock.unlock();
  segment->seal(commit);
  leave_witness(segment->last());
}

void Log::start_segment(const LogBase& base, bool starts_afresh) {
  File file = take_spare();
  const std::uint64_t file_bytes = file.size();
  auto segment =
      std::make_shared<Segment>(std::move(file), next_path(kSegmentSuffix), base, starts_afresh);

  std::vector<SegmentPtr> replaced;
  std::unique_lock lock(mutex_);
  while (!segments_.empty() && (starts_afresh || segments_.back()->base().index >= base.index)) {
    replaced.push_back(std::move(segments_.back()));
    segments_.pop_back();
  }
  if (!segments_.empty()) segments_.back()->finish();
  segments_.push_back(std::move(segment));
  capacity_ = std::max(std::min(file_bytes, max_segment_bytes_), next_capacity());
  is_half_full_ = false;
  needs_upkeep_ = true;
  lock.unlock();
  retire(replaced);
}

std::uint64_t Log::next_capacity() const {
  return std::clamp(capacity_ * 2, kMinSegmentBytes, max_segment_bytes_);
}

File Log::take_spare() {
  std::unique_lock lock(mutex_);
  if (spares_.empty()) {
    lock.unlock();
    std::optional<File> created;
    disk::insist([&] { created = create_spare(0); });
    return std::move(*created);
  }
  File spare = std::move(spares_.back());
  spares_.pop_back();
  return spare;
}

File Log::create_spare(std::uint64_t bytes) {
  File file(next_path(kSpareSuffix), O_RDWR | O_CREAT | O_EXCL);
  const std::string zeros(kFillBytes, '\0');
  try {
    Appender filler(file.path(), Appender::WhenFull::kFail);
    for (std::uint64_t filled = kFillBytes; filled <= bytes; filled += kFillBytes) {
      filler.append(zeros);
      if (filled % kFillSyncBytes == 0 || filled + kFillBytes > bytes) filler.sync();
    }
  } catch (const Error&) {
    // The disk is probably full, and entries need the room more.
    remove_file(file.path());
    throw;
  }
  return file;
}

std::string Log::next_path(std::string_view suffix) {
  const std::lock_guard lock(mutex_);
  return fmt::format("{}/{:012}{}", directory_, ++last_number_, suffix);
}

// One at a time and in order, so that a crash leaves no hole in the log.
void Log::retire(const std::vector<SegmentPtr>& segments) {
  for (const SegmentPtr& segment : segments) {
    File file(segment->file().path(), O_RDWR);
    const std::uint64_t bytes = file.size();
    std::unique_lock lock(mutex_);
    const bool is_wanted = spares_.size() < kMaxSpares && bytes >= max_segment_bytes_ * 7 / 8 &&
                           bytes <= 2 * max_segment_bytes_;
    // A reader that still has the segment must not see it overwritten.
    const bool is_reusable = is_wanted && segment.use_count() == 1;
    lock.unlock();
    if (is_reusable) {
      file.rename(next_path(kSpareSuffix));
      lock.lock();
      spares_.push_back(std::move(file));
    } else {
      remove_file(file.path());
      sync_path(directory_);
    }
  }
}

std::vector<Entry> Log::read(Index first, Index last, std::size_t max_bytes) const {
  std::unique_lock lock(mutex_);
  const auto base_of = [](const SegmentPtr& segment) { return segment->base().index; };
  const auto next = std::ranges::lower_bound(segments_, first, {}, base_of);
  if (next == segments_.begin()) return {};
  if (next != segments_.end()) last = std::min(last, base_of(*next));
  const SegmentPtr segment = *std::prev(next);
  lock.unlock();
  std::vector<Entry> entries;
  if (const auto damage = find_damage([&] { entries = segment->read(first, last, max_bytes); })) {
    leave_witness(std::min(last, segment->last()));
    disk::report_damage(disk::Damaged::kUnconfirmed, *damage);
  }
  return entries;
}

Index Log::base() const {
  const std::lock_guard lock(mutex_);
  return segments_.front()->base().index;
}

std::uint64_t Log::used_bytes() const {
  const std::lock_guard lock(mutex_);
  return sum_used_bytes(segments_);
}

Index Log::plan_cut(const Retention& retention) const {
  const std::lock_guard lock(mutex_);
  const std::uint64_t total_bytes = sum_used_bytes(segments_);
  std::uint64_t cut_bytes = 0;
  Index cut = segments_.front()->base().index;
  for (std::size_t i = 0; i + 1 < segments_.size(); ++i) {
    cut_bytes += segments_[i]->used_bytes();
    const Index last = segments_[i + 1]->base().index;
    std::uint64_t bytes_to_keep = retention.max_bytes;
    if (last <= retention.held_by_responsive) bytes_to_keep = retention.bytes;
    if (last > retention.durable || total_bytes - cut_bytes < bytes_to_keep) break;
    cut = last;
  }
  return cut;
}

void Log::cut(Index through) {
  std::vector<SegmentPtr> old;
  std::unique_lock lock(mutex_);
  while (segments_.size() > 1 && segments_[1]->base().index <= through) {
    old.push_back(std::move(segments_.front()));
    segments_.pop_front();
  }
  lock.unlock();
  retire(old);
}

bool Log::take_need_for_upkeep() {
  const std::lock_guard lock(mutex_);
  if (!is_half_full_ && segments_.back()->used_bytes() > capacity_ / 2) {
    is_half_full_ = true;
    needs_upkeep_ = true;
  }
  return std::exchange(needs_upkeep_, false);
}

bool Log::has_surplus() const {
  const std::lock_guard lock(mutex_);
  return spares_.size() > spares_needed();
}

void Log::drop_surplus() {
  std::vector<File> surplus;
  std::unique_lock lock(mutex_);
  while (spares_.size() > spares_needed()) {
    surplus.push_back(std::move(spares_.back()));
    spares_.pop_back();
  }
  lock.unlock();
  for (const File& file : surplus) remove_file(file.path());
}

void Log::prepare_spare() {
  std::unique_lock lock(mutex_);
  if (!is_half_full_ || !spares_.empty() || disk::is_low()) return;
  if (segments_.back()->bytes_per_sync() >= kBulkWriteBytes) return;
  const std::uint64_t bytes = next_capacity();
  lock.unlock();
  File spare = create_spare(bytes);
  lock.lock();
  spares_.push_back(std::move(spare));
}

}  // namespace ostraca::replication
