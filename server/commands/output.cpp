#include "server/commands/output.h"

#include <chrono>
#include <mutex>

#include "server/commands/merge_plan.h"
#include "server/commands/raw_buckets.h"
#include "server/commands/staging.h"
#include "server/log.h"
#include "server/net/sync.h"
#include "server/server.h"

namespace ostraca {
namespace {

using Step = StagingRequest::Step;

constexpr std::size_t kBatchBytes = std::size_t{4} << 20;
constexpr std::int64_t kBatchRows = 10'000;
constexpr std::chrono::seconds kRenewalPeriod = kStagingLease / 6;

bool is_router(const Context& context) {
  return context.server.options().program == Program::kRouter;
}

// Runs write commands with the client's options, and keeps their outcome for the client's reply.
class ClientWrites {
 public:
  ClientWrites(Context& context, const Arguments& args)
      : context_(context), args_(args), link_(context.server) {}

  const PrimaryLink& link() const { return link_; }
  Value bypass() const { return args_["bypassDocumentValidation"]; }

  // Under the client's write concern.
  Document run(DocumentView command) {
    Builder concerned;
    concerned.add_all(command).add("writeConcern", acknowledged_concern());
    Document reply = link_.run(concerned.finish_view());
    const Fields fields(reply, "reply");
    if (fields.has("writeConcernError")) {
      context_.write_concern_error = Error::from_reply(fields.document("writeConcernError"));
    }
    context_.operation_time = fields.time("operationTime");
    context_.server.clock().advance(*context_.operation_time);
    return reply;
  }

 private:
  // The replies are needed whatever the client asks for. A member that has kept one batch waiting
  // too long does not hold up the others.
  Value acknowledged_concern() const {
    const bool applies = context_.write_concern.acknowledged() && !context_.write_concern_error;
    return applies ? args_["writeConcern"] : Value();
  }

  Context& context_;
  const Arguments& args_;
  PrimaryLink link_;
};

void for_each_batch(query::Source& source, FunctionRef<void(DocumentView, Builder&)> push,
                    FunctionRef<void(Value, std::int64_t)> write) {
  Builder entries;
  std::int64_t count = 0;
  const auto flush = [&] {
    if (count > 0) write(Value::array(entries.finish_view()), count);
    entries.reset();
    count = 0;
  };
  query::for_each_row(source, [&](const query::Row& row) {
    push(row.document, entries);
    if (++count == kBatchRows || entries.byte_size() >= kBatchBytes) flush();
  });
  flush();
}

// A temporary collection, which is dropped unless it is committed. A task of its own keeps it
// alive, and drops it, since the query's task may be busy for long and may end interrupted.
class Staging {
 public:
  Staging(const PrimaryLink& link, const query::Output& output, net::Loop& loop)
      : link_(link), output_(output) {
    keeper_.spawn(loop, [this] { keep(); });
  }
  ~Staging() {
    released_.set();
    std::unique_lock lock(mutex_);
    while (!keeper_has_ended_) keeper_ended_.wait_uninterruptibly(lock);
  }

  Uuid uuid() const { return uuid_; }
  Document request(Step step) const {
    return StagingRequest{output_.target, uuid_, step, output_.time_series}.encode();
  }
  void note_committed() { is_committed_ = true; }

 private:
  void keep() {
    while (!released_.wait(net::Clock::now() + kRenewalPeriod)) attempt(Step::kRenew);
    if (!is_committed_) attempt(Step::kAbandon);
    const std::lock_guard lock(mutex_);
    keeper_has_ended_ = true;
    keeper_ended_.notify_all();
  }

  // If these keep failing, the lease ends, and the shard drops the collection by itself.
  void attempt(Step step) const {
    try {
      const net::TimeLimit limit(net::Clock::now() + kRenewalPeriod);
      link_.run(request(step));
    } catch (const Error& error) {
      log::info("Could not reach the temporary collection for {}: {}", output_.target.full(),
                error.what());
    }
  }

  const PrimaryLink& link_;
  const query::Output& output_;
  const Uuid uuid_ = Uuid::generate();
  bool is_committed_ = false;  // The keeper reads it only after released_ is set.
  net::Event released_;
  std::mutex mutex_;
  net::Condition keeper_ended_;
  bool keeper_has_ended_ = false;
  net::TaskGroup keeper_;
};

void replace_target(ClientWrites& writes, const Query& query, net::Loop& loop) {
  const query::Output& output = *query.pipeline->output();
  Staging staging(writes.link(), output, loop);
  const Namespace temporary = staging_name(output.target.database(), staging.uuid());
  writes.run(staging.request(Step::kBegin));
  const auto insert = [&](Value documents, std::int64_t) {
    // With the uuid, a collection that has been dropped is not made anew and filled in part.
    writes.link().run(Document{{"insert", temporary.collection()},
                               {"documents", documents},
                               {"collectionUUID", staging.uuid()},
                               {"bypassDocumentValidation", writes.bypass()},
                               {"$db", temporary.database()}});
  };
  for_each_batch(*query.source, [](DocumentView row, Builder& batch) { batch.push(row); }, insert);
  writes.run(staging.request(Step::kCommit));
  staging.note_committed();
}

void merge_into_target(ClientWrites& writes, const Query& query, bool on_router) {
  const query::Output& output = *query.pipeline->output();
  const MergePlan plan(output, query.environment.collator, writes.link(), on_router);
  const bool inserts = plan.inserts_only();
  const Document variables = query.environment.variables_as_let();
  const auto write = [&](Value entries, std::int64_t count) {
    const Document reply =
        writes.run(Document{{inserts ? "insert" : "update", output.target.collection()},
                            {inserts ? "documents" : "updates", entries},
                            {"ordered", false},
                            {"let", inserts ? Value() : Value(variables)},
                            {"bypassDocumentValidation", writes.bypass()},
                            {"$db", output.target.database()}});
    plan.check_reply(reply, count);
  };
  for_each_batch(
      *query.source, [&](DocumentView row, Builder& batch) { plan.push_entry(row, batch); }, write);
}

}  // namespace

void write_output(Context& context, const Arguments& args, Query& query) {
  if (context.transaction) {
    fail(ErrorCode::kOperationNotSupportedInTransaction,
         "$out and $merge cannot be used in a transaction");
  }
  if (context.read_concern.level == ReadConcern::Level::kLinearizable) {
    fail(ErrorCode::kInvalidOptions, "$out and $merge do not take the read concern linearizable");
  }
  ClientWrites writes(context, args);
  open_query_or_buckets(context, query);
  if (query.pipeline->output()->replaces_target) {
    replace_target(writes, query, context.server.background_loop());
  } else {
    merge_into_target(writes, query, is_router(context));
  }
  query.source = query::make_documents_source({});
}

void check_output(Context& context, const Query& query) {
  const query::Output* output = query.pipeline->output();
  if (output == nullptr || output->on.empty() || context.route) return;
  const MergePlan checked(*output, query.environment.collator, PrimaryLink(context.server),
                          is_router(context));
}

}  // namespace ostraca
