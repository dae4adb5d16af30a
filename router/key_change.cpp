#include "router/key_change.h"

#include "router/transactions.h"

namespace ostraca::router {
namespace {

// Returns the insert's own failure, such as a duplicate key.
std::optional<Error> insert_at_owner(WriteChannel& channel, Transaction& transaction,
                                     DocumentView document) {
  const Namespace& ns = channel.request().collection;
  const Document command{{"insert", ns.collection()},
                         {"documents", Array{document}},
                         {"bypassEmptyTsReplacement", true},
                         {"bypassDocumentValidation", true},  // The old owner has seen to that.
                         {"$db", ns.database()}};
  const Errand errand{.command = command, .transaction = &transaction};
  for (Routing routing(channel.cache(), ns, IfNoDatabase::kReturnNull);; routing.refresh()) {
    const RoutingTable* table = routing.table();
    if (table == nullptr || table->key() == nullptr) {
      fail(ErrorCode::kSnapshotUnavailable, "{} was dropped during the write", ns.full());
    }
    const RemoteReply reply = errand.ask(table->owner_of(table->key()->key_of(document)));
    if (is_stale(reply)) continue;
    reply.require_ok();
    const WriteResult result = WriteResult::decode({.collection = ns}, reply.body);
    if (result.failures.empty()) return std::nullopt;
    if (!stale_from(result)) return result.failures.front().error;
  }
}

WriteResult hand_over(WriteChannel& channel, Transaction& transaction, WritePart& statement,
                      const Route& route) {
  WriteResult result = channel.send_in(transaction, statement, route);
  if (!result.moved) return result;
  if (std::optional<Error> error = insert_at_owner(channel, transaction, *result.moved)) {
    return {.failures = {{0, std::move(*error)}}};
  }
  return result;
}

}  // namespace

WriteResult change_owning_shard(WriteChannel& channel, WritePart statement, Route route) {
  Context& context = channel.context();
  route.hand_over = true;
  if (Transaction* own = transaction_of(context)) return hand_over(channel, *own, statement, route);

  if (context.txn_number) route.on_behalf_of = {*context.session, *context.txn_number};
  WriteResult result;
  channel.transactions().run_internal(context, [&](Transaction& transaction) {
    result = hand_over(channel, transaction, statement, route);
    return result.failures.empty();
  });
  return result;
}

}  // namespace ostraca::router
