#include "server/message_memory.h"

#include <utility>

#include "server/log.h"

namespace ostraca {
namespace {

constexpr std::chrono::milliseconds kInspectionInterval{100};
// It may be this process that has stood still, so a transfer gets a few intervals to move again.
constexpr int kChances = 5;

}  // namespace

bool MessageMemory::try_take(std::size_t bytes) {
  if (used_bytes_ != 0 && used_bytes_ + bytes > limits_().bytes) {
    close_stalled();
    return false;
  }
  used_bytes_ += bytes;
  return true;
}

void MessageMemory::close_stalled() {
  const net::Deadline now = net::Clock::now();
  if (now < next_inspection_) return;
  next_inspection_ = now + kInspectionInterval;
  const net::Deadline stalled_since = now - limits_().stall;
  for (auto& [claim, transfer] : transfers_) {
    if (transfer.moved > stalled_since || ++transfer.times_found_stalled != kChances) continue;
    log::warning("Closing the connection from {}: its message has stalled, and others need room",
                 transfer.socket->peer_name());
    transfer.socket->shut_down();
    ++closed_connections_;
  }
}

void MessageMemory::Claim::await(std::size_t bytes) {
  const std::lock_guard turn(memory_.turn_);
  std::unique_lock lock(memory_.mutex_);
  while (!memory_.try_take(bytes)) {
    memory_.freed_.wait(lock, net::Clock::now() + kInspectionInterval);
  }
  bytes_ += bytes;
}

bool MessageMemory::Claim::try_add(std::size_t bytes) {
  const std::lock_guard lock(memory_.mutex_);
  if (!memory_.try_take(bytes)) return false;
  bytes_ += bytes;
  return true;
}

void MessageMemory::Claim::add(std::size_t bytes) {
  const std::lock_guard lock(memory_.mutex_);
  memory_.used_bytes_ += bytes;
  bytes_ += bytes;
}

void MessageMemory::Claim::give_back() {
  const std::lock_guard lock(memory_.mutex_);
  memory_.used_bytes_ -= std::exchange(bytes_, 0);
  memory_.transfers_.erase(this);
  memory_.freed_.notify_one();
}

void MessageMemory::Claim::note_transfer(net::Socket& socket) {
  if (bytes_ == 0) return;
  const std::lock_guard lock(memory_.mutex_);
  memory_.transfers_[this] = {&socket, net::Clock::now()};
}

void MessageMemory::Claim::end_transfer() {
  if (bytes_ == 0) return;
  const std::lock_guard lock(memory_.mutex_);
  memory_.transfers_.erase(this);
}

}  // namespace ostraca
