#include "shard/replication/followers.h"

#include <algorithm>
#include <utility>

namespace ostraca::replication {
namespace {

constexpr std::size_t kMaxInFlightBytes = std::size_t{8} << 20U;
constexpr std::size_t kMaxInFlightMessages = 256;
// Under steady writes the next entry leaves sooner than this, and carries the commit index.
constexpr Millis kCommitPushDelay = 6;
// Only a majority gets each entry at once. The others get several together, and so sync less
// often; this is also the most that a stall of one in that majority can delay a commit.
constexpr Millis kSpareFollowerDelay = 5;

void schedule(Millis& due, bool is_wanted, Millis time) {
  due = is_wanted ? std::min(due, time) : kNoTime;
}

}  // namespace

Timing::Timing(const SetConfig& config)
    : election(config.election_timeout),
      heartbeat(std::min(config.heartbeat_interval, election / 5)),
      promise(std::min(election / 2, kMaxPromise)),
      lease(promise * 9 / 10),
      turn(std::min<Millis>(election / 10, 100)) {}

Followers::Followers(ServerId self, const LogOutline& log, const LogTail& tail,
                     std::vector<Message>& outbox, std::vector<Fetch>& fetches, Millis now)
    : self_(self),
      log_(log),
      tail_(tail),
      outbox_(outbox),
      fetches_(fetches),
      term_(log.last_term()),
      first_index_(log.last()),
      elected_(now),
      timing_(log.membership()->config),
      heartbeat_due_(now) {
  update_membership();
}

void Followers::update_membership() {
  const Membership& membership = *log_.membership();
  const Millis old_lease = timing_.lease;
  timing_ = Timing(membership.config);
  // Messages already sent asked for the old promise, so a lease lengthens only with the next term.
  timing_.lease = std::min(timing_.lease, old_lease);
  std::erase_if(followers_, [&](const Follower& old) { return !membership.find(old.id); });
  for (const Server& server : membership.servers) {
    if (server.id == self_) continue;
    if (find(server.id) == nullptr) {
      followers_.push_back({.id = server.id, .next = log_.last(), .round = ++last_round_});
    }
    find_mutable(server.id)->voter = server.voter;
  }
  heartbeat_due_ = 0;
}

void Followers::on_reply(const Message& reply, Millis now) {
  Follower* follower = find_mutable(reply.peer);
  if (follower == nullptr) return;
  follower->heard = now;
  follower->stamp = std::max(follower->stamp, std::min(reply.stamp, now));
  follower->applied = reply.applied;
  follower->ambition = reply.ambition;
  follower->lacks_room = reply.lacks_room;
  const bool is_current = reply.round == follower->round;
  const Index index = std::min(reply.index, log_.last());
  if (!reply.granted) {
    // Guard 4: a stale refusal must not move the position, and none may move it below the match.
    if (is_current) rewind(*follower, std::max(index, follower->match));
    return;
  }
  if (is_current) follower->probing = false;
  follower->match = std::max(follower->match, index);
  follower->next = std::max(follower->next, follower->match + 1);
  while (!follower->in_flight.empty() && follower->in_flight.front().first <= follower->match) {
    follower->in_flight_bytes -= follower->in_flight.front().second;
    follower->in_flight.pop_front();
  }
}

void Followers::rewind(Follower& follower, Index anchor) {
  const Index next = std::max(anchor, log_.base()) + 1;
  // A follower that refuses the same probe again is busy with a checkpoint: heartbeats will do.
  if (follower.probing && follower.next == next) return;
  follower.round = ++last_round_;
  follower.next = next;
  follower.probing = true;
  follower.is_owed_message = true;
  follower.told_commit = 0;
  follower.in_flight.clear();
  follower.in_flight_bytes = 0;
}

void Followers::on_fetched(const Fetch& fetch, std::span<const Entry> entries, Millis now) {
  Follower* follower = find_mutable(fetch.follower);
  if (follower == nullptr || fetch.term != term_) return;
  follower->fetching = false;
  if (entries.empty() || follower->probing) return;
  if (fetch.first != follower->next || fetch.first <= log_.base()) return;
  send_append(*follower, {entries.begin(), entries.end()}, now);
}

void Followers::on_link(ServerId id, bool is_up) {
  Follower* follower = find_mutable(id);
  if (follower == nullptr) return;
  rewind(*follower, follower->next - 1);
  follower->is_owed_message = is_up;
  if (!is_up) follower->heard = 0;
}

void Followers::contact_all() {
  released_ = log_.last();
  for (Follower& follower : followers_) follower.is_owed_message = true;
}

void Followers::set_serving(bool serving) {
  if (std::exchange(serving_, serving) != serving) contact_all();
}

void Followers::await_applied(Index index) {
  if (index <= awaited_) return;
  awaited_ = index;
  contact_all();
}

void Followers::send(Index commit, Index stored, Millis now) {
  commit_ = commit;
  // Other entries leave before they are synced here. But if a crash took a membership entry from
  // the leader and left it with the voter that it demotes, neither could ever be elected.
  const Index change = log_.membership_index();
  const Index last = change > stored ? change - 1 : log_.last();
  const bool is_heartbeat = now >= heartbeat_due_;
  if (is_heartbeat) heartbeat_due_ = now + timing_.heartbeat;
  if (now >= release_due_) released_ = log_.last();
  bool is_push_wanted = false;
  bool is_holding = false;
  for (Follower& follower : followers_) {
    if (follower.next <= log_.base()) rewind(follower, log_.base());
    // An empty message is answered at once, and entries only from the disk. So heartbeats go
    // even between entries, and a slow disk costs neither the lease nor the leadership.
    const bool is_push = now >= commit_push_due_ && lacks_commit(follower);
    if (is_heartbeat || is_push || follower.is_owed_message) send_append(follower, {}, now);
    follower.is_owed_message = false;
    if (follower.next <= released_ || is_in_leading_majority(follower)) {
      send_entries(follower, last, now);
    } else if (follower.next <= log_.last()) {
      is_holding = true;
    }
    is_push_wanted = is_push_wanted || lacks_commit(follower);
  }
  schedule(commit_push_due_, is_push_wanted, now + kCommitPushDelay);
  schedule(release_due_, is_holding, now + kSpareFollowerDelay);
}

// Whoever holds the most of the log is preferred, so a slow follower soon loses its place.
bool Followers::is_in_leading_majority(const Follower& follower) const {
  const auto is_ahead = [&follower](const Follower& other) {
    return other.voter && std::pair(other.match, other.id) > std::pair(follower.match, follower.id);
  };
  return follower.voter && std::ranges::count_if(followers_, is_ahead) < followers_needed();
}

// For a majority, of which the leader is one.
std::ptrdiff_t Followers::followers_needed() const {
  return (std::ranges::count(followers_, true, &Follower::voter) + 1) / 2;
}

void Followers::send_entries(Follower& follower, Index last, Millis now) {
  while (!follower.probing && !follower.fetching && follower.next <= last &&
         follower.in_flight_bytes < kMaxInFlightBytes &&
         follower.in_flight.size() < kMaxInFlightMessages) {
    std::vector<Entry> entries;
    tail_.read(follower.next, last, kMaxAppendBytes, entries);
    if (entries.empty()) {
      follower.fetching = true;
      fetches_.push_back({follower.id, term_, follower.next, last});
      return;
    }
    send_append(follower, std::move(entries), now);
  }
}

void Followers::send_append(Follower& follower, std::vector<Entry> entries, Millis now) {
  const Index anchor = follower.next - 1;
  if (!entries.empty()) {
    std::size_t bytes = 0;
    for (const Entry& entry : entries) bytes += entry.weight();
    follower.next += entries.size();
    follower.in_flight.emplace_back(follower.next - 1, bytes);
    follower.in_flight_bytes += bytes;
  }
  follower.told_commit = std::min(commit_, follower.next - 1);
  outbox_.push_back({.kind = MessageKind::kAppend,
                     .peer = follower.id,
                     .term = term_,
                     .index = anchor,
                     .index_term = log_.term_at(anchor),
                     .commit = commit_,
                     .applied = awaited_,
                     .stamp = now,
                     .promise = timing_.promise,
                     .round = follower.round,
                     .oldest = anchor == log_.base(),
                     .serving = serving_,
                     .entries = std::move(entries)});
}

bool Followers::lacks_commit(const Follower& follower) const {
  return !follower.probing && follower.told_commit < std::min(commit_, follower.next - 1);
}

Millis Followers::next_send() const {
  return followers_.empty() ? kNoTime : std::min({heartbeat_due_, commit_push_due_, release_due_});
}

const Followers::Follower* Followers::find(ServerId id) const {
  const auto found = std::ranges::find(followers_, id, &Follower::id);
  return found == followers_.end() ? nullptr : &*found;
}

Followers::Follower* Followers::find_mutable(ServerId id) {
  return const_cast<Follower*>(find(id));
}

bool Followers::is_responsive(const Follower& follower, Millis now) const {
  return follower.heard != 0 && now - follower.heard < timing_.election;
}

// The latest time that a majority has reached. The leader is a voter, and has reached any time.
Millis Followers::majority_time(Millis Follower::* time) const {
  const std::ptrdiff_t needed = followers_needed();
  if (needed == 0) return kNoTime;
  Millis best = 0;
  for (const Follower& follower : followers_) {
    const Millis candidate = follower.*time;
    const auto has_reached = [&](const Follower& other) {
      return other.voter && other.*time >= candidate;
    };
    if (candidate > best && std::ranges::count_if(followers_, has_reached) >= needed) {
      best = candidate;
    }
  }
  return best;
}

bool Followers::has_majority(Millis now) const {
  return majority_time(&Follower::heard) > std::max<Millis>(now - timing_.election, 0);
}

bool Followers::majority_lacks_room(Millis now) const {
  const auto count = [&](bool lacks_room) {
    return std::ranges::count_if(followers_, [&](const Follower& follower) {
      return follower.voter && follower.lacks_room == lacks_room && is_responsive(follower, now);
    });
  };
  return count(true) > 0 && count(false) < followers_needed();
}

bool Followers::have_outrun(Index stored, Millis now) const {
  if (stored == log_.last()) return false;
  // A membership entry is not sent until it is stored here.
  const Index proof = log_.membership_index() == stored + 1 ? stored : stored + 1;
  std::ptrdiff_t ahead = 0;
  bool has_candidate = false;
  for (const Follower& follower : followers_) {
    if (!follower.voter || follower.match < proof || !is_responsive(follower, now)) continue;
    ++ahead;
    has_candidate = has_candidate || follower.ambition != Ambition::kNone;
  }
  return has_candidate && ahead > followers_needed();
}

Millis Followers::lease_end() const {
  const Millis stamp = majority_time(&Follower::stamp);
  if (stamp == 0 || stamp == kNoTime) return stamp;
  return stamp + timing_.lease;
}

Millis Followers::majority_heard() const {
  return std::max({elected_, majority_time(&Follower::heard), majority_time(&Follower::stamp)});
}

Index Followers::lowest(Index Follower::* position, Millis now) const {
  Index index = log_.last() + 1;
  for (const Follower& follower : followers_) {
    if (is_responsive(follower, now)) index = std::min(index, follower.*position);
  }
  return index;
}

}  // namespace ostraca::replication
