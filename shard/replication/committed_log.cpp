#include "shard/replication/committed_log.h"

#include <algorithm>

#include "shard/replication/log.h"

namespace ostraca::replication {
namespace {

constexpr std::size_t kSubscribedBytes = std::size_t{8} << 20U;

}  // namespace

CommittedLog::Subscription::Subscription(CommittedLog& log) : log_(log) {
  const std::lock_guard lock(log_.mutex_);
  ++log_.subscriptions_;
}

CommittedLog::Subscription::~Subscription() {
  const std::lock_guard lock(log_.mutex_);
  --log_.subscriptions_;
}

Index CommittedLog::base() const {
  const Index on_disk = log_.base();
  const std::lock_guard lock(mutex_);
  return std::max(floor_, on_disk);
}

Index CommittedLog::last() const {
  const std::lock_guard lock(mutex_);
  return last_;
}

std::vector<Entry> CommittedLog::read(Index first, std::size_t max_bytes) const {
  std::vector<Entry> entries;
  std::unique_lock lock(mutex_);
  if (first <= floor_ || first > last_) return entries;
  const Index last_on_disk = last_ - newest_.size();
  if (first <= last_on_disk) {
    lock.unlock();
    net::run_blocking([&] { entries = log_.read(first, last_on_disk, max_bytes); });
    return entries;
  }
  std::size_t bytes = 0;
  for (Index index = first; index <= last_ && bytes < max_bytes; ++index) {
    bytes += entries.emplace_back(newest_[index - last_on_disk - 1]).weight();
  }
  return entries;
}

std::uint64_t CommittedLog::generation() const {
  const std::lock_guard lock(mutex_);
  return generation_;
}

bool CommittedLog::wait(std::uint64_t seen, net::Deadline deadline) {
  std::unique_lock lock(mutex_);
  return changed_.wait_for(lock, [&] { return generation_ != seen; }, deadline);
}

void CommittedLog::wake() {
  const std::lock_guard lock(mutex_);
  ++generation_;
  changed_.notify_all();
}

void CommittedLog::add(std::span<const Entry> entries) {
  const std::lock_guard lock(mutex_);
  last_ = entries.back().index;
  const std::size_t limit = subscriptions_ > 0 ? kSubscribedBytes : 0;
  if (limit != 0) {
    for (const Entry& entry : entries) newest_bytes_ += newest_.emplace_back(entry).weight();
  }
  while (newest_bytes_ > limit) {
    newest_bytes_ -= newest_.front().weight();
    newest_.pop_front();
  }
}

void CommittedLog::restart_after(Index base) {
  const std::lock_guard lock(mutex_);
  floor_ = base;
  last_ = base;
  newest_.clear();
  newest_bytes_ = 0;
}

}  // namespace ostraca::replication
