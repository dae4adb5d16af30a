#pragma once

#include <memory>
#include <vector>

#include "router/errand.h"
#include "server/commands/query.h"
#include "server/query/changes/resume_token.h"

namespace ostraca::router {

// What one reply brought of a shard's part of a change stream.
struct ShardEvents {
  struct Event {
    query::ResumeToken token;
    DocumentView document;  // Lies in `reply`.
  };

  Document reply;
  std::vector<Event> events;
  query::ResumeToken position;  // The shard has sent all its events up to here.
  bool is_last = false;         // The position is that of an invalidation.
  ClusterTime last_addition;    // As ChangeFeed's.
};

// A cursor on one member.
struct StreamCursor {
  const net::Address* host = nullptr;
  std::int64_t id = 0;

  bool operator==(const StreamCursor&) const = default;
};

// A shard's part of a change stream. When its cursor is lost, it goes on from the same position on
// another member. One fiber at a time uses it. The query and the read preference must outlive it.
class ShardStream {
 public:
  ShardStream(cluster::ReplicaSetClient& shard, const Query& query, DocumentView read_preference,
              const query::ResumeToken& start);
  ~ShardStream();  // Kills the cursor without waiting.
  ShardStream(const ShardStream&) = delete;
  ShardStream& operator=(const ShardStream&) = delete;

  // Opens the cursor, or waits a while for events on it. Not after an invalidation.
  ShardEvents read();
  StreamCursor cursor() const { return cursor_; }

  // Makes a read() on that cursor return once the position has passed `time`. Any fiber.
  void hurry(StreamCursor cursor, ClusterTime time) const;

 private:
  RemoteReply open() const;
  RemoteReply get_more() const;
  cluster::RemoteCommand send(StreamCursor cursor, DocumentView command) const;
  void close();
  ShardEvents take(RemoteReply reply, std::string_view batch_name);

  cluster::ReplicaSetClient& shard_;
  const Query& query_;
  DocumentView read_preference_;
  query::ResumeToken position_;
  StreamCursor cursor_;
};

}  // namespace ostraca::router
