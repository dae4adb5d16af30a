#include "shard/replication/proposals.h"

#include <utility>

namespace ostraca::replication {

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
  if (!is_busy_ || !full_.empty()) needs_flush_ = true;
  return true;
}

void Proposals::take(Term term, bool is_busy, std::vector<Buffer>& out) {
  const std::lock_guard lock(mutex_);
  if (term != payload_term_) {
    full_.clear();
    growing_ = {};
  }
  if (!is_busy && !growing_.empty()) full_.push_back(std::exchange(growing_, {}));
  is_busy_ = is_busy || !full_.empty();
  if (needs_flush_.load()) needs_flush_ = false;
  for (Buffer& payload : full_) out.push_back(std::move(payload));
  full_.clear();
}

}  // namespace ostraca::replication
