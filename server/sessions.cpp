#include "server/sessions.h"

#include <algorithm>
#include <utility>

#include "server/auth/caller.h"
#include "server/cursors.h"
#include "server/parameters.h"

namespace ostraca {
namespace {

// Other nodes hear this often within one timeout that a session lives.
constexpr int kAnnouncementsInTimeout = 6;

}  // namespace

SessionSet::SessionSet(std::vector<Uuid> ids) : ids_(std::move(ids)) { std::ranges::sort(*ids_); }

SessionSet SessionSet::of_users(std::vector<std::string> uids) {
  SessionSet sessions;
  sessions.users_ = std::move(uids);
  return sessions;
}

bool SessionSet::contains(const Uuid& id) const {
  if (ids_) return std::ranges::binary_search(*ids_, id);
  const auto owns = [&id](const std::string& uid) { return auth::owns_session(uid, id); };
  return users_.empty() || std::ranges::any_of(users_, owns);
}

void SessionTable::note_use(Stripe& stripe, const Uuid& id, net::Deadline now, WhenFull when_full,
                            Labeller label) {
  if (const auto known = stripe.listed.find(id); known != stripe.listed.end()) {
    known->second.last_used = now;
  } else if (std::cmp_less(size_.load(), parameters_.max_sessions.load())) {
    stripe.listed.emplace(id, Entry{now, label()});
    ++size_;
  } else if (when_full == WhenFull::kRefuse) {
    fail(ErrorCode::kTooManyLogicalSessions,
         "{} sessions are in use, which is the limit (maxSessions)", size_.load());
  }
}

SessionTable::Use::Use(SessionTable& table, const Uuid& id, net::Deadline now, WhenFull when_full,
                       Labeller label)
    : stripe_(table.stripe_of(id)), id_(id), task_(net::current_task()) {
  const std::lock_guard lock(stripe_.mutex);
  table.note_use(stripe_, id_, now, when_full, label);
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

void SessionTable::refresh(const Uuid& id, WhenFull when_full, Labeller label) {
  Stripe& stripe = stripe_of(id);
  const std::lock_guard lock(stripe.mutex);
  note_use(stripe, id, net::Clock::now(), when_full, label);
}

std::vector<std::pair<Uuid, SessionTable::Entry>> SessionTable::list() {
  std::vector<std::pair<Uuid, Entry>> all;
  for (Stripe& stripe : stripes_) {
    const std::lock_guard lock(stripe.mutex);
    all.insert(all.end(), stripe.listed.begin(), stripe.listed.end());
  }
  return all;
}

Document SessionTable::label_of(const Uuid& id) {
  Stripe& stripe = stripe_of(id);
  const std::lock_guard lock(stripe.mutex);
  const auto known = stripe.listed.find(id);
  return known == stripe.listed.end() ? Document() : known->second.label;
}

void SessionTable::end(const SessionSet& sessions) {
  for (const Uuid& id : sessions.ids().value_or(std::vector<Uuid>())) {
    Stripe& stripe = stripe_of(id);
    const std::lock_guard lock(stripe.mutex);
    size_ -= stripe.listed.erase(id);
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
    if (stripe.listed.try_emplace(id, Entry{now}).second) ++size_;
  }

  std::vector<Uuid> expired;
  std::vector<Uuid> alive;
  for (Stripe& stripe : stripes_) {
    net::cooperate();
    const std::lock_guard lock(stripe.mutex);
    for (const Use* use : stripe.running) {
      note_use(stripe, use->id_, now, WhenFull::kGoUnlisted, kNoLabel);
    }
    for (const auto& [id, entry] : stripe.listed) {
      if (holders.contains(id)) (entry.last_used + timeout < now ? expired : alive).push_back(id);
    }
    size_ -= std::erase_if(stripe.listed,
                           [&](const auto& row) { return row.second.last_used + timeout < now; });
  }
  if (!expired.empty()) end(SessionSet(std::move(expired)));
  if (now - last_announced_ < timeout / kAnnouncementsInTimeout) return;
  last_announced_ = now;
  if (!alive.empty() && hooks_.alive) hooks_.alive(alive);
}

}  // namespace ostraca
