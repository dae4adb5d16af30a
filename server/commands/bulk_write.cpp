#include "server/commands/bulk_write.h"

#include "server/commands/bulk_request.h"
#include "server/commands/cursor_reply.h"
#include "server/commands/transaction_commands.h"
#include "server/monitoring/monitoring.h"
#include "server/server.h"

namespace ostraca {
namespace {

using Run = BulkRequest::Run;

// Past this, errors lose their messages and details, so that a cursor's memory is bounded.
constexpr std::size_t kMaxErrorBytes = std::size_t{64} << 20;
// In the order of WriteKind.
constexpr Traffic kTrafficOfKind[] = {Traffic::kInsert, Traffic::kUpdate, Traffic::kRemove};

// The entry of one of a WriteResult's lists for an index, if any. Indexes must be asked in order.
template <class Entry>
const Entry* take(std::span<const Entry>& entries, std::size_t index) {
  const Entry* found = nullptr;
  for (; !entries.empty() && entries.front().index <= index; entries = entries.subspan(1)) {
    found = &entries.front();
  }
  return found;
}

class BulkWrite {
 public:
  BulkWrite(Server& server, Context& context, const Arguments& args)
      : server_(server),
        context_(context),
        request_(args),
        first_batch_(FirstBatch::of_cursor_field(args)),
        stops_at_error_(args.flag("ordered", true) || context.transaction),
        lists_errors_(context.write_concern.acknowledged()),
        lists_successes_(lists_errors_ && !args.flag("errorsOnly")) {
    context.effort.statements = 0;  // Each run counts its own.
  }

  Document run() {
    for (const Run& run : request_.runs()) {
      const Namespace& name = request_.collection(run);
      name.require_creatable();
      if (context_.transaction) require_writable_in_transaction(context_, name);
    }
    for (const Run& run : request_.runs()) {
      record(run, attempt(run));
      if (stops_at_error_ && errors_ != 0) break;
      net::cooperate();
    }
    return reply();
  }

 private:
  WriteResult write(const Run& run) {
    const Document command = request_.command(run);
    const Arguments args(command, request_.collection(run).database(), {&run.batch, 1});
    WriteRequest request = WriteRequest::parse(args);
    server_.monitoring().usage.count_statements(kTrafficOfKind[static_cast<std::size_t>(run.kind)],
                                                std::ssize(run.batch.documents));
    request.first_statement = run.first;
    request.now = now_;
    request.itemize = lists_errors_ && run.kind != WriteKind::kInsert;
    return server_.node().data().write(context_, args, request);
  }

  // What would fail a whole command fails the run's operations, since earlier runs have written.
  WriteResult attempt(const Run& run) {
    try {
      return write(run);
    } catch (const Error& error) {
      net::check_interrupt();
      // "Not primary" promises that nothing was done.
      if (is_not_primary(error.code()) && run.first != 0 && !context_.transaction) {
        fail(ErrorCode::kInterruptedDueToReplStateChange,
             "The primary stepped down during the write");
      }
      if (context_.transaction || is_retryable(error.code()) ||
          error.code() == ErrorCode::kTransactionTooOld) {
        throw;
      }
      WriteResult refused;
      const std::size_t count = stops_at_error_ ? 1 : run.batch.documents.size();
      for (std::size_t index = 0; index < count; ++index)
        refused.failures.push_back({index, error});
      return refused;
    }
  }

  void record(const Run& run, const WriteResult& result) {
    const std::int64_t upserts = std::ssize(result.upserts);
    counts_[static_cast<std::size_t>(run.kind)] += result.count - upserts;
    upserted_ += upserts;
    modified_ += result.modified;
    errors_ += std::ssize(result.failures);
    if (lists_errors_) list(run, result);
  }

  void list(const Run& run, const WriteResult& result) {
    std::span failures = result.failures;
    std::span upserts = result.upserts;
    std::span items = result.items;
    for (std::size_t index = 0; index < run.batch.documents.size(); ++index) {
      const WriteResult::Failure* failure = take(failures, index);
      const WriteResult::Upsert* upsert = take(upserts, index);
      const WriteResult::Item* item = take(items, index);
      if (failure == nullptr && !lists_successes_) continue;

      WriteResult::Item done = item != nullptr ? *item : WriteResult::Item{};
      if (run.kind == WriteKind::kInsert && failure == nullptr) done.count = 1;
      Builder row;
      row.add("ok", failure == nullptr ? 1.0 : 0.0).add("idx", static_cast<int>(run.first + index));
      if (failure != nullptr) add_error(failure->error, row);
      row.add("n", Value::narrowest(done.count));
      if (run.kind == WriteKind::kUpdate) row.add("nModified", Value::narrowest(done.modified));
      if (upsert != nullptr) row.add("upserted", Document{{"_id", upsert->id}});
      rows_.push_back(row.finish());
      if (failure != nullptr && stops_at_error_) return;
    }
  }

  void add_error(const Error& error, Builder& row) {
    row.add("code", static_cast<int>(error.code()));
    if (error_bytes_ < kMaxErrorBytes) {
      row.add("errmsg", error.what()).add_all(error.details());
    } else {
      row.add("errmsg", "");
    }
    error_bytes_ += row.byte_size();
  }

  Value count_of(WriteKind kind) const {
    return Value::narrowest(counts_[static_cast<std::size_t>(kind)]);
  }

  Document reply() {
    Builder out;
    out.add_all(reply_with_documents(context_, {"admin", "$cmd.bulkWrite"}, std::move(rows_),
                                     first_batch_));
    out.add("nErrors", Value::narrowest(errors_)).add("nInserted", count_of(WriteKind::kInsert));
    out.add("nMatched", count_of(WriteKind::kUpdate)).add("nModified", Value::narrowest(modified_));
    out.add("nUpserted", Value::narrowest(upserted_)).add("nDeleted", count_of(WriteKind::kDelete));
    return out.finish();
  }

  Server& server_;
  Context& context_;
  const BulkRequest request_;
  const FirstBatch first_batch_;
  const ClusterTime now_ = command_time(context_);
  const bool stops_at_error_;
  const bool lists_errors_;
  const bool lists_successes_;

  std::int64_t counts_[3] = {};  // Inserted, matched and deleted, by WriteKind.
  std::int64_t modified_ = 0;
  std::int64_t upserted_ = 0;
  std::int64_t errors_ = 0;
  std::size_t error_bytes_ = 0;
  std::vector<Document> rows_;
};

}  // namespace

Document run_bulk_write(Server& server, Context& context, const Arguments& args) {
  return BulkWrite(server, context, args).run();
}

}  // namespace ostraca
