#include "shard/replication/log_outline.h"

#include <algorithm>

#include "proto/invariant.h"

namespace ostraca::replication {
namespace {

constexpr std::size_t kMaxTailBytes = std::size_t{16} << 20U;

template <class Runs>
auto run_at(Runs& runs, Index index) {
  return std::prev(std::ranges::upper_bound(runs, index, {}, &Runs::value_type::first));
}

template <class Runs>
void start_at(Runs& runs, Index index) {
  runs.erase(runs.begin(), run_at(runs, index));
  runs.front().first = index;
}

}  // namespace

Buffer LogBase::encode() const {
  Buffer out;
  out.put(index);
  out.put(term);
  if (membership) out.append(membership->encode().view());
  return out;
}

LogBase LogBase::decode(std::string_view bytes) {
  ByteReader in(bytes);
  LogBase base{.index = in.get<Index>(), .term = in.get<Term>()};
  if (!in.done()) base.membership = Membership::decode(in.rest());
  return base;
}

LogOutline::LogOutline(const LogBase& base)
    : terms_{{base.index, base.term}},
      memberships_{{base.index, base.membership}},
      last_(base.index) {}

Term LogOutline::term_at(Index index) const {
  if (index < base() || index > last_) return 0;
  return run_at(terms_, index)->value;
}

LogBase LogOutline::base_at(Index index) const {
  INVARIANT(base() <= index && index <= last_);
  return {index, term_at(index), run_at(memberships_, index)->value};
}

void LogOutline::append(const Entry& entry) {
  INVARIANT(entry.index == last_ + 1 && entry.term >= last_term());
  last_ = entry.index;
  if (entry.term != last_term()) terms_.push_back({entry.index, entry.term});
  if (entry.kind == EntryKind::kMembership) {
    memberships_.push_back({entry.index, Membership::decode(entry.payload)});
  }
}

void LogOutline::keep_through(Index index) {
  INVARIANT(base() <= index && index <= last_);
  last_ = index;
  while (terms_.back().first > index) terms_.pop_back();
  while (memberships_.back().first > index) memberships_.pop_back();
}

void LogOutline::forget_through(Index index) {
  INVARIANT(base() <= index && index <= last_);
  start_at(terms_, index);
  start_at(memberships_, index);
}

void LogTail::append(const Entry& entry) {
  while (!entries_.empty() && entries_.back().index >= entry.index) {
    bytes_ -= entries_.back().weight();
    entries_.pop_back();
  }
  bytes_ += entry.weight();
  entries_.push_back(entry);
}

void LogTail::trim(Index unwanted, Index on_disk) {
  while (!entries_.empty()) {
    const Entry& oldest = entries_.front();
    if (oldest.index > on_disk) return;
    // One entry may stay whatever its size, or a large one would always be read back from disk.
    const bool is_too_large = bytes_ - oldest.weight() > kMaxTailBytes;
    if (oldest.index > unwanted && !is_too_large) return;
    bytes_ -= oldest.weight();
    entries_.pop_front();
  }
}

void LogTail::read(Index first, Index last, std::size_t max_bytes, std::vector<Entry>& out) const {
  if (entries_.empty() || first < entries_.front().index) return;
  std::size_t bytes = 0;
  for (Index index = first; index <= last && bytes < max_bytes; ++index) {
    out.push_back(entries_[index - entries_.front().index]);
    bytes += out.back().weight();
  }
}

}  // namespace ostraca::replication
