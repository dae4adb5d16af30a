#include "server/sessions.h"

#include <algorithm>
#include <utility>

#include "server/cursors.h"
#include "server/parameters.h"

namespace ostraca {
namespace {

// Other nodes hear this often within one timeout that a session lives.
constexpr int kAnnouncementsInTimeout = 6;

}  // namespace

SessionSet::SessionSet(std::vector<Uuid> ids) : ids_(std::move(ids)) { std::ranges::sort(*ids_); }

bool SessionSet::contains(const Uuid& id) const {
  return !ids_ || std::ranges::binary_search(*ids_, id);
}

void SessionTable::note_use(Stripe& stripe, const Uuid& id, net::Deadline now, WhenFull when_full) {
  if (const auto known = stripe.last_used.find(id); known != stripe.last_used.end()) {
    known->second = now;
  } else if (std::cmp_less(size_.load(), parameters_.max_sessions.load())) {
    stripe.last_used.emplace(id, now);
    ++size_;
  } else if (when_full == WhenFull::kRefuse) {
    fail(ErrorCode::kTooManyLogicalSessions,
         "{} sessions are in use, which is the limit (maxSessions)", size_.load());
  }
}

SessionTable::Use::Use(SessionTable& table, const Uuid& id, net::Deadline now, WhenFull when_full)
    : stripe_(table.stripe_of(id)), id_(id), task_(net::current_task()) {
  const std::lock_guard lock(stripe_.mutex);
  table.note_use(stripe_, id_, now, when_full);
  place_ = stripe_.running.size();
  stripe_.running.push_back(this);
}

SessionTable::Use::~Use() {
  const std::lock_guard lock(stripe_.mutex);
  stripe_.running[place_] = stripe_.running.back();
  stripe_.running[place_]->place_ = place_;
  stripe_.running.pop_back();
  if (killed_) net::clear_interrupt(ErrorCode::kInterrupted);
}

SessionTable::Stripe& SessionTable::stripe_of(const Uuid& id) {
  return stripes_[static_cast<unsigned char>(id.bytes.back()) % kStripes];
}

void SessionTable::refresh(const Uuid& id, WhenFull when_full) {
  Stripe& stripe = stripe_of(id);
  const std::lock_guard lock(stripe.mutex);
  note_use(stripe, id, net::Clock::now(), when_full);
}

std::vector<std::pair<Uuid, net::Deadline>> SessionTable::list() {
  std::vector<std::pair<Uuid, net::Deadline>> all;
  for (Stripe& stripe : stripes_) {
    const std::lock_guard lock(stripe.mutex);
    all.insert(all.end(), stripe.last_used.begin(), stripe.last_used.end());
  }
  return all;
}

void SessionTable::end(const SessionSet& sessions) {
  for (const Uuid& id : sessions.ids().value_or(std::vector<Uuid>())) {
    Stripe& stripe = stripe_of(id);
    const std::lock_guard lock(stripe.mutex);
    size_ -= stripe.last_used.erase(id);
  }
  cursors_.kill_if([&](const OpenCursor& cursor) {
    return cursor.session && sessions.contains(*cursor.session);
  });
  if (hooks_.ended) hooks_.ended(sessions);
}

void SessionTable::kill(const SessionSet& sessions) {
  for (Stripe& stripe : stripes_) {
    const std::lock_guard lock(stripe.mutex);
    for (Use* use : stripe.running) {
      if (!sessions.contains(use->id_) || &use->task_ == &net::current_task()) continue;
      use->killed_ = true;
      net::interrupt(use->task_, ErrorCode::kInterrupted);
    }
  }
  end(sessions);
  if (hooks_.killed) hooks_.killed(sessions);
}

void SessionTable::expire_idle() {
  const net::Deadline now = net::Clock::now();
  const net::Duration timeout = parameters_.session_timeout();
  const SessionSet holders(cursors_.sessions_with_untimed_cursors());
  for (const Uuid& id : *holders.ids()) {
    Stripe& stripe = stripe_of(id);
    const std::lock_guard lock(stripe.mutex);
    if (stripe.last_used.try_emplace(id, now).second) ++size_;
  }

  std::vector<Uuid> expired;
  std::vector<Uuid> alive;
  for (Stripe& stripe : stripes_) {
    net::cooperate();
    const std::lock_guard lock(stripe.mutex);
    for (const Use* use : stripe.running) note_use(stripe, use->id_, now, WhenFull::kGoUnlisted);
    for (const auto& [id, used] : stripe.last_used) {
      if (holders.contains(id)) (used + timeout < now ? expired : alive).push_back(id);
    }
    size_ -= std::erase_if(stripe.last_used,
                           [&](const auto& row) { return row.second + timeout < now; });
  }
  if (!expired.empty()) end(SessionSet(std::move(expired)));
  if (now - last_announced_ < timeout / kAnnouncementsInTimeout) return;
  last_announced_ = now;
  if (!alive.empty() && hooks_.alive) hooks_.alive(alive);
}

}  // namespace ostraca
