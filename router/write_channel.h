#pragma once

#include "router/errand.h"
#include "server/commands/write_request.h"

namespace ostraca::router {

class Transactions;

// Some statements of a client's write, for one shard.
struct WritePart {
  void add(StatementId id, DocumentView entry) {
    ids.push_back(id);
    batch.documents.push_back(entry);
    bytes += entry.byte_size();
  }

  Target target;
  std::vector<StatementId> ids;  // Ascending.
  wire::Sequence batch;          // The one entry of a findAndModify is the whole command.
  std::size_t bytes = 0;
  Buffer encoded_ids;  // For the route, while the part is on its way.
};

// Carries the parts of one client's write to the shards, and their results back.
class WriteChannel {
 public:
  WriteChannel(RoutingCache& cache, Transactions& transactions, Context& context,
               const Arguments& args, const WriteRequest& request);

  RoutingCache& cache() const { return cache_; }
  Transactions& transactions() const { return transactions_; }
  Context& context() const { return context_; }
  const WriteRequest& request() const { return request_; }
  ClusterTime now() const { return now_; }
  // A statement as the client sent it.
  DocumentView entry(std::size_t index) const {
    return request_.batch_name.empty() ? args_.all() : request_.batch[index];
  }

  // Sends all at once, with what `route` has. The indexes in a result count
  // within its part. If a shard refuses a whole part, its statements fail; but if nothing can have
  // been written, or the client should retry, that error is thrown.
  std::vector<WriteResult> send(std::span<WritePart> parts, const Route& route = {});
  // The same in a transaction that need not be the client's. Any refusal but StaleConfig is thrown.
  WriteResult send_in(Transaction& transaction, WritePart& part, const Route& route);

 private:
  Errand errand_for(WritePart& part, const Route& route);
  bool is_whole_request(const WritePart& part) const;
  DocumentView command_without_batch();
  WriteResult result_of(const WritePart& part, const RemoteReply& reply) const;

  RoutingCache& cache_;
  Transactions& transactions_;
  Context& context_;
  const Arguments& args_;
  const WriteRequest& request_;
  ClusterTime now_;
  Document without_batch_;
  bool accepted_ = false;  // Some shard has run a part.
};

// Where a shard stopped for that reason: that statement and those after it are untouched.
std::optional<std::size_t> stopped_at(const WriteResult& result, ErrorCode reason);

inline std::optional<std::size_t> stale_from(const WriteResult& result) {
  return stopped_at(result, ErrorCode::kStaleConfig);
}

}  // namespace ostraca::router
