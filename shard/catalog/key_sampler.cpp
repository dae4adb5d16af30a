#include "shard/catalog/key_sampler.h"

#include <random>

namespace ostraca::shard {
namespace {

using Clock = std::chrono::steady_clock;

constexpr std::uint32_t kTouchesPerSample = 64;
constexpr std::size_t kMaxSamples = 256;
constexpr std::size_t kMaxBoundBytes = 512;
constexpr std::chrono::seconds kShortestWindow{4};

}  // namespace

// A fixed interval could fall in step with a client's loop.
bool KeySampler::rewind() {
  thread_local std::minstd_rand random;
  countdown = 1 + static_cast<std::uint32_t>(random() % (2 * kTouchesPerSample - 1));
  return true;
}

void KeySampler::restart(ClusterTime version) {
  version_ = version;
  began_ = Clock::now();
  added_ = 0;
  stride_ = 1;
  bounds_.clear();
}

void KeySampler::add(ClusterTime version, Document bound) {
  if (bound.byte_size() > kMaxBoundBytes) return;
  const std::lock_guard lock(mutex_);
  if (version < version_) return;
  if (version != version_) restart(version);
  if (added_++ % stride_ != 0) return;
  bounds_.push_back(std::move(bound));
  if (bounds_.size() < kMaxSamples) return;
  for (std::size_t i = 1; i < kMaxSamples / 2; ++i) bounds_[i] = std::move(bounds_[2 * i]);
  bounds_.resize(kMaxSamples / 2);
  stride_ *= 2;
}

KeySampler::Window KeySampler::take(ClusterTime version) {
  const std::lock_guard lock(mutex_);
  if (version > version_) restart(version);
  const std::chrono::duration<double> length = Clock::now() - began_;
  if (version != version_ || length < kShortestWindow) return {};
  const auto touches = static_cast<double>(added_ * kTouchesPerSample);
  Window window{static_cast<std::int64_t>(touches / length.count()), std::move(bounds_)};
  restart(version);
  return window;
}

}  // namespace ostraca::shard
