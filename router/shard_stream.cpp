#include "router/shard_stream.h"

#include "server/commands/change_feed.h"
#include "server/log.h"
#include "server/query/changes/spec.h"

namespace ostraca::router {
namespace {

using query::ResumeToken;

// How often a shard with no events reports its position.
constexpr std::int32_t kPollMillis = 1000;
constexpr std::chrono::seconds kReplyTimeout{15};
constexpr std::chrono::milliseconds kReopenPause{10};

bool is_lost_cursor(ErrorCode code) {
  return is_retryable(code) || code == ErrorCode::kCursorNotFound ||
         code == ErrorCode::kCursorKilled;
}

}  // namespace

ShardStream::ShardStream(cluster::ReplicaSetClient& shard, const Query& query,
                         DocumentView read_preference, const ResumeToken& start)
    : shard_(shard), query_(query), read_preference_(read_preference), position_(start) {}

ShardStream::~ShardStream() { close(); }

ShardEvents ShardStream::read() {
  if (cursor_.id != 0) {
    try {
      return take(get_more(), "nextBatch");
    } catch (const Error& error) {
      net::check_interrupt();
      if (!is_lost_cursor(error.code())) throw;
      log::debug("A change stream on {} is opened again: {}", shard_.name(), error.what());
    }
    close();
    net::sleep_for(kReopenPause);
  }
  return take(open(), "firstBatch");
}

void ShardStream::hurry(StreamCursor cursor, ClusterTime time) const {
  send(cursor, Document{{kHurryCommand, cursor.id}, {"time", time}, {"$db", "admin"}});
}

RemoteReply ShardStream::open() const {
  Builder stages;
  for (const auto& [position, stage] : query_.pipeline->stages_as_written()) {
    if (!stages.empty()) {
      stages.push(stage);
      continue;
    }
    const auto [name, options] = stage.as_document().front();
    stages.push(
        Document{{name, query::ChangeStreamSpec::restart(options.as_document(), position_)}});
  }
  const Document command{{"aggregate", query_.command["aggregate"]},
                         {"pipeline", stages.finish_array()},
                         {"cursor", DocumentView()},
                         {"let", query_.environment.variables_as_let()},
                         {"collation", query_.command["collation"]},
                         {"$db", query_.collection().database()}};
  Errand errand = Errand::read(command, read_preference_);
  errand.route = {.partial = true, .now = query_.now};
  return errand.ask({&shard_});
}

RemoteReply ShardStream::get_more() const {
  const net::TimeLimit limit(net::Clock::now() + kReplyTimeout, ErrorCode::kNetworkTimeout);
  const Document command{{"getMore", cursor_.id},
                         {"collection", query_.collection().collection()},
                         {"maxTimeMS", kPollMillis},
                         {"$db", query_.collection().database()}};
  return send(cursor_, command).wait();
}

cluster::RemoteCommand ShardStream::send(StreamCursor cursor, DocumentView command) const {
  return {shard_,
          {.body = command, .extra = Document{{"$route", DocumentView()}}, .host = cursor.host}};
}

void ShardStream::close() {
  const StreamCursor cursor = std::exchange(cursor_, {});
  if (cursor.id == 0) return;
  try {
    send(cursor, Document{{"killCursors", query_.collection().collection()},
                          {"cursors", Array{cursor.id}},
                          {"$db", query_.collection().database()}});
  } catch (const Error& error) {
    log::debug("A cursor on {} is left to time out: {}", shard_.name(), error.what());
  }
}

ShardEvents ShardStream::take(RemoteReply reply, std::string_view batch_name) {
  reply.require_ok();
  ShardEvents taken{.reply = std::move(reply.body)};
  const Fields cursor(Fields(taken.reply, "reply").document("cursor"), "cursor");
  cursor_ = {reply.host, cursor.integer("id")};
  auto token = cursor.array_or_empty("sortKeys").begin();
  for (const DocumentView event : cursor.documents(batch_name)) {
    taken.events.push_back({ResumeToken::from_bytes(token->value.bytes()), event});
    ++token;
  }
  position_ = ResumeToken::decode(cursor.document("postBatchResumeToken"));
  taken.position = position_;
  taken.is_last = cursor_.id == 0;
  if (cursor.has("lastAddition")) taken.last_addition = cursor.time("lastAddition");
  return taken;
}

}  // namespace ostraca::router
