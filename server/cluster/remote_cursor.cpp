#include "server/cluster/remote_cursor.h"

#include <algorithm>

#include "proto/fields.h"
#include "server/auth/caller.h"
#include "server/commands/context.h"
#include "server/log.h"

namespace ostraca::cluster {
namespace {

// Batches double up to about this size. Larger ones would hold up the replies behind them.
constexpr std::size_t kTargetReplyBytes = std::size_t{1} << 20;

class RemoteCursor final : public query::Source {
 public:
  RemoteCursor(ReplicaSetClient& client, RemoteReply reply, const net::Deadline* await_until,
               bool* cut_short)
      : Source("REMOTE"),
        client_(client),
        host_(reply.host),
        await_until_(await_until),
        cut_short_(cut_short) {
    const Fields cursor = take(std::move(reply.body), "firstBatch");
    if (id_ != 0) ns_ = cursor.string("ns");
  }

  ~RemoteCursor() override {
    if (id_ == 0) return;
    try {
      const Document kill{
          {"killCursors", collection()}, {"cursors", Array{id_}}, {"$db", database()}};
      const RemoteCommand abandoned(client_, request_for(kill));
    } catch (const Error& error) {
      log::debug("A cursor on {} is left to time out: {}", client_.name(), error.what());
    }
  }

  query::Examined examined() const override { return {.documents = scanned_}; }

 private:
  bool fill(query::Batch& batch) override {
    if (!buffered() && id_ != 0 && !get_more(batch.wanted)) return false;
    for (; buffered() && !batch.full(); ++row_) {
      if (!row_->value.is_document()) {
        fail(ErrorCode::kProtocolError, "{} sent a row that is not a document", client_.name());
      }
      batch.rows.push_back({row_->value.as_document(), sort_key_->value.bytes()});
      ++sort_key_;
    }
    rows_of_reply_ += batch.rows.size();
    return buffered() || id_ != 0;
  }

  bool buffered() const { return row_ != std::default_sentinel; }
  std::string_view database() const { return std::string_view(ns_).substr(0, ns_.find('.')); }
  std::string_view collection() const { return std::string_view(ns_).substr(ns_.find('.') + 1); }

  RemoteRequest request_for(DocumentView command) const {
    return {.body = command,
            .extra = Document{{"$route",
                               Route{.caller = auth::Caller::current().description()}.encode()}},
            .host = host_,
            .dispensable = cut_short_ != nullptr};
  }

  Value await_time() const {
    if (await_until_ == nullptr) return {};
    const net::Deadline now = net::Clock::now();
    const auto left =
        std::chrono::ceil<std::chrono::milliseconds>(std::max(*await_until_, now) - now);
    return std::int64_t{left.count()};
  }

  // False if the member is lost and the reader can do without it.
  bool get_more(std::size_t wanted) {
    const std::size_t fitting = rows_of_reply_ * kTargetReplyBytes / reply_.byte_size();
    const std::size_t rows = std::min(std::max(2 * rows_of_reply_, wanted), fitting);
    const Document command{{"getMore", id_},
                           {"collection", collection()},
                           {"batchSize", static_cast<std::int64_t>(rows == 0 ? wanted : rows)},
                           {"maxTimeMS", await_time()},
                           {"$db", database()}};
    RemoteReply reply = RemoteCommand(client_, request_for(command)).wait();
    if (cut_short_ != nullptr && reply.found_no_member()) {
      *cut_short_ = true;
      return false;
    }
    reply.require_ok();
    take(std::move(reply.body), "nextBatch");
    return true;
  }

  Fields take(Document reply, std::string_view batch_name) {
    reply_ = std::move(reply);
    const Fields cursor(Fields(reply_, "reply").document("cursor"), "cursor");
    id_ = cursor.integer("id");
    row_ = cursor.array(batch_name).begin();
    sort_key_ = cursor.array_or_empty("sortKeys").begin();
    rows_of_reply_ = 0;
    scanned_ = cursor.optional_integer("docsScanned").value_or(0);
    return cursor;
  }

  ReplicaSetClient& client_;
  const net::Address* host_;
  const net::Deadline* await_until_;
  bool* cut_short_;
  std::int64_t id_ = 0;
  std::string ns_;  // Not a Namespace: it may be "db.$cmd.listCollections".
  Document reply_;
  DocumentView::Iterator row_;
  DocumentView::Iterator sort_key_;  // Stays at its end if the rows have none.
  std::size_t rows_of_reply_ = 0;
  std::int64_t scanned_ = 0;  // All that it is told of what the shard examined.
};

}  // namespace

std::unique_ptr<query::Source> make_remote_cursor(ReplicaSetClient& client, RemoteReply reply,
                                                  const net::Deadline* await_until) {
  return std::make_unique<RemoteCursor>(client, std::move(reply), await_until, nullptr);
}

std::unique_ptr<query::Source> make_dispensable_cursor(ReplicaSetClient& client, RemoteReply reply,
                                                       bool& cut_short) {
  return std::make_unique<RemoteCursor>(client, std::move(reply), nullptr, &cut_short);
}

}  // namespace ostraca::cluster
