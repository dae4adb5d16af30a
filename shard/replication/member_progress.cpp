#include <algorithm>

#include "shard/replication/member.h"

namespace ostraca::replication {

// A follower says how far it has applied only in its replies, so one that answers is judged as of
// its latest. One that has not answered in this term has no lag to give.
Document Member::describe_follower(const Followers::Follower& follower,
                                   std::string_view host) const {
  const Millis now = now_millis();
  const bool responsive = core_->followers()->is_responsive(follower, now);
  Builder out;
  out.add("name", host).add("responsive", responsive);
  if (!responsive && follower.applied == 0) return out.finish();
  const Index behind = core_->applied() - std::min(follower.applied, core_->applied());
  const Millis age = apply_times_.age(follower.applied + 1, responsive ? follower.heard : now);
  out.add("lagEntries", static_cast<std::int64_t>(behind));
  return out.add("lagMillis", behind == 0 ? 0 : age).finish();
}

Document Member::progress() {
  Builder out;
  out.add("state", state_name(state_));
  out.add("logBytes", static_cast<std::int64_t>(folder_.log().used_bytes()));
  const std::lock_guard lock(mutex_);
  out.add("term", static_cast<std::int64_t>(core_->term()));
  out.add("appliedIndex", static_cast<std::int64_t>(core_->applied()));
  if (!membership_ || !core_->followers()) return out.finish();
  out.open_array("members");
  for (const Followers::Follower& follower : core_->followers()->all()) {
    const Server* server = membership_->find(follower.id);
    if (server != nullptr) out.push(describe_follower(follower, server->host));
  }
  return out.close().finish();
}

}  // namespace ostraca::replication
