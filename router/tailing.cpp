#include "router/tailing.h"

#include "server/cluster/remote_cursor.h"
#include "server/commands/feed.h"
#include "server/commands/view_reading.h"

namespace ostraca::router {
namespace {

// The waiting is done on the shard, inside a getMore.
class RemoteFeed final : public Feed {
 public:
  RemoteFeed(cluster::ReplicaSetClient& shard, RemoteReply reply, bool awaits_data)
      : Feed("REMOTE"),
        awaits_data_(awaits_data),
        cursor_(cluster::make_remote_cursor(shard, std::move(reply),
                                            awaits_data ? &deadline_ : nullptr)) {}

  bool wait(net::Deadline deadline) override {
    deadline_ = deadline;
    return awaits_data_ && net::Clock::now() < deadline;
  }

 private:
  bool add_rows(query::Batch& batch) override {
    const bool more = cursor_->next(batch);
    deadline_ = {};
    return more;
  }

  bool awaits_data_;
  net::Deadline deadline_;
  std::unique_ptr<Source> cursor_;
};

}  // namespace

void open_tailable(RoutingCache& cache, Context& context, Query& query) {
  if (context.transaction) {
    fail(ErrorCode::kInvalidOptions, "A transaction cannot have a tailable cursor");
  }
  Routing routing(cache, query.collection(), IfNoDatabase::kReturnNull);
  Errand errand = Errand::read(query.command, context.read_preference);
  errand.route.now = query.now;
  std::optional<RemoteReply> reply = errand.ask_any_owner(routing);
  if (!reply) {
    query.source = query::make_documents_source({});
    return;
  }
  take_note(context, *reply);
  reply->require_ok();
  ResolvedView::raise_if_in(reply->body);
  auto feed = std::make_unique<RemoteFeed>(*routing.table()->any_owner().shard, std::move(*reply),
                                           query.command["awaitData"].truthy());
  query.tailed = feed.get();
  query.source = std::move(feed);
}

}  // namespace ostraca::router
