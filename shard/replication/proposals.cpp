#include "shard/replication/proposals.h"

#include <algorithm>
#include <utility>

namespace ostraca::replication {
namespace {

// A commit costs about as much as ten small writes. Where many writers have lately been active, an
// entry therefore waits for a good share of them, but only this long. A lone writer never waits.
constexpr Millis kMaxGatherMillis = 2;
constexpr double kWantedShare = 0.49;  // Under half, so that two entries can always alternate.
constexpr double kCrowdDecay = 0.98;
constexpr double kMaxWanted = 32;

}  // namespace

void Proposals::open(Term term) {
  const std::lock_guard lock(mutex_);
  open_term_ = term;
  if (term == 0 || term == payload_term_) return;
  payload_term_ = term;
  full_.clear();
  growing_ = {};
}

bool Proposals::add(Term term, std::string_view bytes) {
  const std::lock_guard lock(mutex_);
  if (term != open_term_ || term == 0) return false;
  if (!growing_.empty() && growing_.size() + bytes.size() > kFullBytes) {
    full_.push_back(std::exchange(growing_, {}));
  }
  growing_.append(bytes);
  if (growing_.size() >= kFullBytes) full_.push_back(std::exchange(growing_, {}));
  ++gathered_;
  const bool is_awaited = gather_until_ == kNoTime || gathered_ >= wanted();
  if ((!is_busy_ && is_awaited) || !full_.empty()) needs_flush_ = true;
  return true;
}

int Proposals::wanted() const {
  return static_cast<int>(std::min(crowd_ * kWantedShare, kMaxWanted));
}

bool Proposals::finish_gathering(Millis now) {
  if (gathered_ < wanted() && full_.empty()) {
    if (gather_until_ == kNoTime && now != kNoTime) gather_until_ = now + kMaxGatherMillis;
    if (now < gather_until_) return false;
    crowd_ = 0;
  }
  // The writers of one entry are still waiting while the next gathers, so the two add up.
  crowd_ = std::max<double>(crowd_ * kCrowdDecay, gathered_ + last_gathered_);
  last_gathered_ = std::exchange(gathered_, 0);
  return true;
}

Millis Proposals::take(Term term, bool is_busy, Millis now, std::vector<Buffer>& out) {
  const std::lock_guard lock(mutex_);
  if (term != payload_term_) {
    full_.clear();
    growing_ = {};
  }
  if (!is_busy && !growing_.empty() && finish_gathering(now)) {
    full_.push_back(std::exchange(growing_, {}));
  }
  if (growing_.empty()) gathered_ = 0;
  if (growing_.empty() || is_busy) gather_until_ = kNoTime;
  is_busy_ = is_busy || !full_.empty();
  if (needs_flush_.load()) needs_flush_ = false;
  for (Buffer& payload : full_) out.push_back(std::move(payload));
  full_.clear();
  return gather_until_;
}

}  // namespace ostraca::replication
