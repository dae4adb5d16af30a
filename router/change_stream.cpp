#include "router/change_stream.h"

#include <algorithm>
#include <deque>
#include <list>

#include "router/shard_stream.h"
#include "server/commands/change_feed.h"
#include "server/net/sync.h"
#include "server/query/changes/spec.h"
#include "server/server.h"

namespace ostraca::router {
namespace {

using query::ResumeToken;
using Lock = std::unique_lock<std::mutex>;

// With this many replies waiting for the client, a shard is not asked for more.
constexpr std::size_t kMaxQueuedReplies = 2;
// In a cluster with no shard, no event can prompt the search for one.
constexpr std::chrono::seconds kEmptyClusterPoll{1};

// What the merge knows of one shard.
struct Lane {
  Lane(cluster::ReplicaSetClient& shard, const Query& query, DocumentView read_preference,
       const ResumeToken& start)
      : shard(shard),
        name(shard.name()),
        stream(shard, query, read_preference, start),
        position(start) {}

  const ShardEvents::Event& front() const { return replies.front().events[next_event]; }
  void pop() {
    if (++next_event < replies.front().events.size()) return;
    next_event = 0;
    replies.pop_front();
  }

  const cluster::ReplicaSetClient& shard;
  std::string_view name;  // Empty once the shard has been removed, and has given all its events.
  ShardStream stream;
  std::deque<ShardEvents> replies;  // Each has events.
  std::size_t next_event = 0;
  ResumeToken position;
  bool has_ended = false;
  StreamCursor cursor;
  ClusterTime hurried;  // What that cursor was last told.
};

// Merges the shards' events by their tokens. An event is given out once every shard's position has
// passed it, and no other shard can have existed at its time. Before a shard is added, at least one
// of the others logs that, so the config servers are asked only after such news.
//
// A call to another node stays on its loop, while a cursor moves from one to another. So each shard
// is read by a fiber of its own, and so is the list of shards.
class MergedFeed final : public ChangeFeed {
 public:
  MergedFeed(RoutingCache& cache, Context& context, const Query& query)
      : cache_(cache),
        clock_(context.server.clock()),
        query_(query),
        read_preference_(context.read_preference),
        loop_(*net::Loop::current()) {
    const std::vector<Target> shards = cache.fetch_shards();
    const std::optional<ResumeToken>& start = query.pipeline->change_stream()->start;
    position_ = start ? *start : ResumeToken::after(present_time(shards));
    std::vector<Lane*> lanes;
    lanes.reserve(shards.size());
    for (const Target& shard : shards) lanes.push_back(&add_lane(shard, position_));
    net::run_concurrently(lanes.size(), [&](std::size_t i) { read_once(*lanes[i]); });
    // The list is read at once, so that the stream no longer needs the config servers.
    wanted_list_ = last_addition_;
    for (Lane* lane : lanes) start_reading(*lane);
    spawn([this] { follow_shard_list(); });
  }

  ResumeToken position() const override { return position_; }

  bool wait(net::Deadline deadline) override {
    Lock lock(mutex_);
    return net::Clock::now() < deadline &&
           arrived_.wait_for(lock, [this] { return has_news_; }, deadline);
  }

 private:
  struct Hurry {
    const ShardStream* stream;
    StreamCursor cursor;
  };

  // At or above every write that has been acknowledged.
  ClusterTime present_time(std::span<const Target> shards) const {
    const Document ping{{"ping", 1}, {"$db", "admin"}};
    for (const RemoteReply& reply : Errand::read(ping, read_preference_).ask_all(shards)) {
      reply.require_ok();
    }
    return clock_.latest();
  }

  bool add_rows(query::Batch& batch) override {
    Lock lock(mutex_);
    has_news_ = false;
    release_events(batch);
    if (position_ == end_) return false;
    if (failure_ && batch.rows.empty()) throw Error(*failure_);

    const ClusterTime held = newest_held_time();
    ask_for_shard_list(std::max(held, lowest_position().time()));
    const std::vector<Hurry> hurries = plan_hurries(held);
    lock.unlock();
    for (const auto& [stream, cursor] : hurries) stream->hurry(cursor, held);
    return true;
  }

  // These need the mutex.

  ResumeToken lowest_position() const {
    ResumeToken lowest = ResumeToken::after(ClusterTime::max());
    for (const Lane& lane : lanes_) lowest = std::min(lowest, lane.position);
    return lowest;
  }

  bool may_lack_shards() const { return lanes_.empty() || last_addition_ > settled_; }

  void release_events(query::Batch& batch) {
    ResumeToken frontier = lowest_position();
    if (may_lack_shards()) frontier = std::min(frontier, ResumeToken::after(listed_));
    while (!batch.full()) {
      Lane* first = nullptr;
      for (Lane& lane : lanes_) {
        if (lane.replies.empty()) continue;
        if (first == nullptr || lane.front().token < first->front().token) first = &lane;
      }
      if (first == nullptr || first->front().token > frontier) {
        position_ = std::max(position_, frontier);
        break;
      }
      position_ = first->front().token;
      batch.add_copy(first->front().document, position_.bytes());
      first->pop();
    }
    if (!batch.rows.empty()) taken_.notify_all();
  }

  // Zero if nothing is held back.
  ClusterTime newest_held_time() const {
    if (end_) return end_->time();
    ClusterTime newest;
    for (const Lane& lane : lanes_) {
      if (lane.replies.empty()) continue;
      newest = std::max(newest, lane.replies.back().events.back().token.time());
    }
    return newest;
  }

  std::vector<Hurry> plan_hurries(ClusterTime held) {
    std::vector<Hurry> hurries;
    for (Lane& lane : lanes_) {
      if (lane.cursor.id == 0 || lane.hurried >= held) continue;
      if (lane.position >= ResumeToken::after(held)) continue;
      lane.hurried = held;
      hurries.push_back({&lane.stream, lane.cursor});
    }
    return hurries;
  }

  void ask_for_shard_list(ClusterTime time) {
    if (!may_lack_shards()) return;
    // A stream may start in the future.
    if (lanes_.empty() || std::min(time, clock_.latest()) <= listed_) return;
    wanted_list_ = std::min(time, clock_.latest());
    list_wanted_.notify_all();
  }

  void announce() {
    has_news_ = true;
    arrived_.notify_all();
  }

  // A new shard has no event at or below the position, which passes the listed time only as far as
  // there is no news of one.
  Lane& add_lane(const Target& shard, const ResumeToken& start) {
    return lanes_.emplace_back(*shard.shard, query_, read_preference_, start);
  }

  // These run in the background.

  void spawn(std::function<void()> work) {
    tasks_.spawn(loop_, [this, work = std::move(work)] {
      try {
        work();
      } catch (const Error& error) {
        const std::lock_guard lock(mutex_);
        if (!failure_) failure_ = error;
        announce();
      }
    });
  }

  void start_reading(Lane& lane) {
    spawn([this, &lane] {
      while (!lane.has_ended) {
        Lock lock(mutex_);
        taken_.wait_for(lock, [&lane] { return lane.replies.size() < kMaxQueuedReplies; });
        lock.unlock();
        read_or_let_go(lane);
      }
    });
  }

  // The cursor on a removed shard serves for as long as that runs, but no other can be opened.
  void read_or_let_go(Lane& lane) {
    try {
      read_once(lane);
      if (lane.shard.is_retired()) let_go(lane);
    } catch (const Error&) {
      net::check_interrupt();
      if (!lane.shard.is_retired()) throw;
      if (let_go(lane)) return;
      fail(ErrorCode::kChangeStreamHistoryLost,
           "The shard {} was removed before the stream had read all its events", lane.name);
    }
  }

  // False if the removed shard may have further events.
  bool let_go(Lane& lane) {
    const Document filter{{"what", cluster::ShardRemoval::kWhat}, {"details.shard", lane.name}};
    const std::vector<Document> removals = read_at("changelog", filter, clock_.latest());
    if (removals.empty()) return false;
    const auto removal =
        cluster::ShardRemoval::decode(Fields(removals.back(), "changelog").document("details"));
    if (lane.position.time() < removal.drained_at) return false;
    // While this lane had the name, none was made for a shard that has been added under it.
    const std::optional<Target> successor = find_shard(lane.name);
    Lock lock(mutex_);
    Lane* next = successor ? &add_lane(*successor, lane.position) : nullptr;
    lane.name = {};
    lane.position = ResumeToken::after(ClusterTime::max());
    lane.has_ended = true;
    announce();
    lock.unlock();
    if (next != nullptr) start_reading(*next);
    return true;
  }

  void read_once(Lane& lane) {
    ShardEvents events = lane.stream.read();
    const std::lock_guard lock(mutex_);
    if (lane.cursor != lane.stream.cursor()) lane.hurried = {};
    lane.cursor = lane.stream.cursor();
    lane.position = events.position;
    last_addition_ = std::max(last_addition_, events.last_addition);
    lane.has_ended = events.is_last;
    if (events.is_last) end_ = std::min(events.position, end_.value_or(events.position));
    if (!events.events.empty()) lane.replies.push_back(std::move(events));
    announce();
  }

  // Reading the list at a time makes that time final on the config servers. A shard that they add
  // later hears a later time from them before it is given any data.
  void follow_shard_list() {
    while (true) {
      Lock lock(mutex_);
      list_wanted_.wait_for(
          lock, [this] { return wanted_list_ > listed_; },
          lanes_.empty() ? net::Clock::now() + kEmptyClusterPoll : net::kNever);
      lock.unlock();
      const ClusterTime time = clock_.latest();
      const bool is_adding = !read_at("operations", Document{{"kind", "addShard"}}, time).empty();
      for (const Document& entry : read_at("shards", {}, time)) {
        const std::string name = cluster::ShardEntry::decode(entry).name;
        if (std::ranges::count(lanes_, name, &Lane::name) == 0) add_shard(name);
      }
      lock.lock();
      listed_ = time;
      if (!is_adding) settled_ = time;
      announce();
    }
  }

  std::vector<Document> read_at(std::string_view collection, DocumentView filter,
                                ClusterTime time) const {
    const Document concern{{"level", "snapshot"}, {"atClusterTime", time}};
    return read_config(
        cache_, Document{{"find", collection}, {"filter", filter}, {"readConcern", concern}});
  }

  std::optional<Target> find_shard(std::string_view name) const {
    for (const Target& target : cache_.fetch_shards()) {
      if (target.shard->name() == name) return target;
    }
    return std::nullopt;
  }

  void add_shard(std::string_view name) {
    const std::optional<Target> shard = find_shard(name);
    if (!shard) fail(ErrorCode::kStaleConfig, "The shard {} is not known yet", name);
    Lock lock(mutex_);
    Lane& lane = add_lane(*shard, position_);
    lock.unlock();
    start_reading(lane);
  }

  RoutingCache& cache_;
  ClusterClock& clock_;
  const Query& query_;
  Document read_preference_;
  net::Loop& loop_;

  std::mutex mutex_;
  net::Condition arrived_;
  net::Condition taken_;
  net::Condition list_wanted_;
  bool has_news_ = false;
  std::list<Lane> lanes_;
  ResumeToken position_;
  std::optional<ResumeToken> end_;  // The first invalidation.
  ClusterTime listed_;              // The lanes include every shard that there was then.
  ClusterTime settled_;             // The same, and none was being added.
  ClusterTime last_addition_;       // The newest that any lane has told of.
  ClusterTime wanted_list_;
  std::optional<Error> failure_;

  net::TaskGroup tasks_;  // Last, so that it stops first.
};

}  // namespace

void open_change_stream(RoutingCache& cache, Context& context, Query& query) {
  auto feed = std::make_unique<MergedFeed>(cache, context, query);
  query.feed = feed.get();
  query.source = query.pipeline->split().merger.run(std::move(feed));
}

}  // namespace ostraca::router
