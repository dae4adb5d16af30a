#include "server/query/pause.h"

namespace ostraca::query {

void Pausables::add(Pausable& part) {
  const std::lock_guard lock(mutex_);
  parts_.push_back(&part);
}

void Pausables::remove(Pausable& part) {
  const std::lock_guard lock(mutex_);
  std::erase(parts_, &part);
}

void Pausables::pause_all() {
  const std::lock_guard lock(mutex_);
  for (Pausable* part : parts_) part->pause();
}

}  // namespace ostraca::query
