#include "router/write_channel.h"

#include <algorithm>

#include "proto/all_but.h"
#include "router/transactions.h"

namespace ostraca::router {

WriteChannel::WriteChannel(RoutingCache& cache, Transactions& transactions, Context& context,
                           const Arguments& args, const WriteRequest& request)
    : cache_(cache),
      transactions_(transactions),
      context_(context),
      args_(args),
      request_(request),
      now_(write_time(context, request)) {}

std::vector<WriteResult> WriteChannel::send(std::span<WritePart> parts, const Route& route) {
  std::vector<cluster::RemoteCommand> commands;
  commands.reserve(parts.size());
  for (WritePart& part : parts) {
    commands.push_back(errand_for(part, route).start(part.target, parts.size()));
  }

  std::vector<WriteResult> results;
  results.reserve(parts.size());
  std::vector<RemoteReply> refusals;
  Transaction* transaction = transaction_of(context_);
  for (std::size_t i = 0; i < parts.size(); ++i) {
    RemoteReply reply = commands[i].wait();
    if (transaction != nullptr) transaction->note(*parts[i].target.shard, reply);
    take_note(context_, reply);
    accepted_ = accepted_ || (!reply.error && !route.probe);
    results.push_back(result_of(parts[i], reply));
    if (reply.error && !needs_rerouting(reply.error->code())) refusals.push_back(std::move(reply));
  }
  for (const RemoteReply& refusal : refusals) {
    const bool client_retries = context_.txn_number && is_retryable(refusal.error->code());
    if (!accepted_ || client_retries || transaction != nullptr) throw_error(context_, refusal);
  }
  return results;
}

WriteResult WriteChannel::send_in(Transaction& transaction, WritePart& part, const Route& route) {
  Errand errand = errand_for(part, route);
  errand.transaction = &transaction;
  const RemoteReply reply = errand.ask(part.target);
  take_note(context_, reply);
  if (!is_stale(reply)) reply.require_ok();
  return result_of(part, reply);
}

Errand WriteChannel::errand_for(WritePart& part, const Route& route) {
  const bool repeatable = context_.txn_number || route.probe;
  Errand errand =
      Errand::write(context_, args_.all(), repeatable ? Retry::kAlways : Retry::kIfNotRun);
  errand.route = route;
  errand.route.now = now_;
  errand.route.itemize = request_.itemize;
  if (request_.batch_name.empty()) {
    errand.command = part.batch.documents.front();
  } else if (is_whole_request(part)) {
    errand.sequences = args_.sequences();
  } else {
    part.batch.name = request_.batch_name;
    errand.command = command_without_batch();
    errand.sequences = {&part.batch, 1};
    part.encoded_ids.clear();
    for (const StatementId id : part.ids) {
      part.encoded_ids.put(
          static_cast<StatementId>(request_.first_statement + static_cast<std::size_t>(id)));
    }
    errand.route.statement_ids = part.encoded_ids.view();
  }
  return errand;
}

bool WriteChannel::is_whole_request(const WritePart& part) const {
  return request_.first_statement == 0 &&
         std::ranges::equal(part.batch.documents, request_.batch, {}, &DocumentView::data,
                            &DocumentView::data);
}

DocumentView WriteChannel::command_without_batch() {
  if (!args_.all().has(request_.batch_name)) return args_.all();
  if (without_batch_.empty()) {
    without_batch_ = all_but(args_.all(), request_.batch_name);
  }
  return without_batch_;
}

WriteResult WriteChannel::result_of(const WritePart& part, const RemoteReply& reply) const {
  if (!reply.error) return WriteResult::decode(request_, reply.body);
  WriteResult refused;
  const std::size_t failed = request_.ordered || is_stale(reply) ? 1 : part.ids.size();
  for (std::size_t i = 0; i < failed; ++i) refused.failures.push_back({i, *reply.error});
  return refused;
}

std::optional<std::size_t> stopped_at(const WriteResult& result, ErrorCode reason) {
  if (result.failures.empty()) return std::nullopt;
  const WriteResult::Failure& last = result.failures.back();
  return last.error.code() == reason ? std::optional(last.index) : std::nullopt;
}

}  // namespace ostraca::router
