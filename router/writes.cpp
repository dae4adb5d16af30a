// RouterData::write(): finds the shard of each statement, and gathers the results.

#include <algorithm>

#include "router/data_service.h"
#include "router/key_change.h"
#include "router/read_time.h"
#include "router/scattered_write.h"
#include "router/transactions.h"
#include "server/commands/transaction_commands.h"

namespace ostraca::router {
namespace {

// Leaves room in a message for one more statement of any size, its id, and the command.
constexpr std::size_t kMaxPartBytes = std::size_t{24} << 20;

std::size_t index_of(StatementId id) { return static_cast<std::size_t>(id); }

// Runs a batch in rounds. A round takes statements from the front for as long as each has one
// shard, and if the batch is ordered, the same one: nothing after a failure may be applied.
class BatchWrite {
 public:
  BatchWrite(RoutingCache& cache, Transactions& transactions, Context& context,
             const Arguments& args, const WriteRequest& request)
      : request_(request),
        ordered_(request.ordered || context.transaction),
        routing_(cache, request.collection, IfNoDatabase::kCreate),
        channel_(cache, transactions, context, args, request) {
    if (Transaction* transaction = transaction_of(context);
        transaction && transaction->has_time()) {
      require_same_database(cache, routing_.table(), request.collection, transaction->time());
    }
    pending_.reserve(request.size());
    for (std::size_t index = request.size(); index-- > 0;) {
      pending_.push_back({static_cast<StatementId>(index), channel_.entry(index)});
    }
  }

  WriteResult run() {
    while (!pending_.empty() && !halted()) {
      fill_round();
      if (!parts_.empty()) send_round();
    }
    std::ranges::sort(result_.failures, {}, &WriteResult::Failure::index);
    std::ranges::sort(result_.upserts, {}, &WriteResult::Upsert::index);
    std::ranges::sort(result_.items, {}, &WriteResult::Item::index);
    return std::move(result_);
  }

 private:
  struct Statement {
    StatementId id;
    DocumentView entry;
  };

  bool halted() const { return ordered_ && !result_.failures.empty(); }

  void fill_round() {
    while (!pending_.empty() && !halted()) {
      Statement& next = pending_.back();
      std::optional<ScatteredWrite> scattered;
      std::optional<Target> target;
      std::optional<Error> error;
      try {
        target = locate(next, scattered);
      } catch (const Error& invalid) {
        error = invalid;
      }
      if (target) {
        if (!join_round(*target, next)) return;
      } else if (!parts_.empty() && (ordered_ || !error)) {
        return;  // The statements before it come first.
      } else if (error) {
        result_.failures.push_back({index_of(next.id), std::move(*error)});
      } else {
        WriteResult result = scattered->run();
        if (request_.itemize) result.items = {{0, result.count, result.modified}};
        absorb(std::move(result), {&next.id, 1});
      }
      pending_.pop_back();
      if (!pending_.empty()) net::cooperate();
    }
  }

  // Empty if the statement needs several shards; it is then left in `scattered`.
  std::optional<Target> locate(Statement& statement, std::optional<ScatteredWrite>& scattered) {
    const RoutingTable& table = *routing_.table();
    if (table.key() == nullptr) return table.any_owner();
    if (request_.kind == WriteKind::kInsert) {
      if (!statement.entry.has("_id")) {
        statement.entry = generated_.emplace_back(with_generated_id(statement.entry));
      }
      key_.clear();
      table.key()->append_key(key_, statement.entry);
      return table.owner_of(key_);
    }
    const WriteStatement& parsed = request_.statements[index_of(statement.id)];
    if (parsed.collation.empty() && table.collator() == nullptr) {
      if (const auto key = table.key()->exact_key_unparsed(parsed.filter)) {
        return table.owner_of(*key);
      }
    }
    return scattered.emplace(channel_, routing_, index_of(statement.id)).sole_target();
  }

  bool join_round(const Target& target, const Statement& statement) {
    auto part = std::ranges::find(parts_, target, &WritePart::target);
    if (part == parts_.end()) {
      if (request_.ordered && !parts_.empty()) return false;
      part = parts_.insert(part, WritePart{target});
    }
    if (part->bytes >= kMaxPartBytes) return false;
    part->add(statement.id, statement.entry);
    return true;
  }

  void send_round() {
    std::vector<WriteResult> results = channel_.send(parts_);
    const std::size_t unsent = pending_.size();
    bool stale = false;
    for (std::size_t i = 0; i < parts_.size(); ++i) {
      const WritePart& part = parts_[i];
      const std::size_t done = settle(part, std::move(results[i]), stale);
      for (std::size_t at = done; at < part.ids.size(); ++at) {
        pending_.push_back({part.ids[at], part.batch.documents[at]});
      }
    }
    parts_.clear();
    if (pending_.size() == unsent) return;
    std::ranges::sort(std::span(pending_).subspan(unsent), std::greater(), &Statement::id);
    if (stale) refresh();
  }

  // Takes in a shard's result, and returns how many of the part's statements need no further round.
  std::size_t settle(const WritePart& part, WriteResult result, bool& stale) {
    const std::optional<std::size_t> stale_at = stale_from(result);
    const std::optional<std::size_t> moving_at = stopped_at(result, kWouldChangeOwningShard);
    if (stale_at || moving_at) result.failures.pop_back();
    absorb(std::move(result), part.ids);
    stale = stale || stale_at;
    if (!moving_at || halted()) return stale_at.value_or(part.ids.size());

    WritePart statement{part.target};
    statement.add(part.ids.at(*moving_at), part.batch.documents.at(*moving_at));
    WriteResult moved = change_owning_shard(channel_, statement, {});
    if (stale_from(moved)) {
      stale = true;
      return *moving_at;
    }
    absorb(std::move(moved), statement.ids);
    return *moving_at + 1;
  }

  // If the catalog is out of reach, the client must still learn what has been written.
  void refresh() {
    try {
      routing_.refresh();
    } catch (const Error& error) {
      net::check_interrupt();
      if (pending_.size() == request_.size()) throw;
      for (; !pending_.empty() && !halted(); pending_.pop_back()) {
        result_.failures.push_back({index_of(pending_.back().id), error});
      }
    }
  }

  // The indexes in `part` count within `ids`.
  void absorb(WriteResult part, std::span<const StatementId> ids) {
    const auto client_index = [ids](std::size_t index) {
      if (index >= ids.size()) fail(ErrorCode::kProtocolError, "A shard named no known statement");
      return index_of(ids[index]);
    };
    result_.count += part.count;
    result_.modified += part.modified;
    for (WriteResult::Upsert& upsert : part.upserts) {
      result_.upserts.push_back({client_index(upsert.index), std::move(upsert.id)});
    }
    for (const WriteResult::Item& item : part.items) {
      result_.items.push_back({client_index(item.index), item.count, item.modified});
    }
    for (WriteResult::Failure& failure : part.failures) {
      result_.failures.push_back({client_index(failure.index), std::move(failure.error)});
    }
    if (part.document) result_.document = std::move(part.document);
  }

  const WriteRequest& request_;
  bool ordered_;  // Nothing goes on after a failure, which in a transaction ends it.
  Routing routing_;
  WriteChannel channel_;
  std::vector<Statement> pending_;   // The next one is at the back.
  std::vector<WritePart> parts_;     // Of the round that is being filled.
  std::vector<Document> generated_;  // Inserts that were given an _id.
  std::string key_;
  WriteResult result_;
};

// In a transaction, an error that calls for another attempt fails the command, not the statement.
void note_failures(Context& context, const WriteResult& result) {
  for (const auto& [index, error] : result.failures) {
    if (is_transient_in_transaction(error.code()) || is_retryable(error.code())) throw Error(error);
    context.failure = error.code();
  }
}

}  // namespace

WriteResult RouterData::write(Context& context, const Arguments& args,
                              const WriteRequest& request) {
  WriteResult result;
  run_statement(context, [&] {
    result = BatchWrite(cache_, transactions_, context, args, request).run();
    if (context.transaction) note_failures(context, result);
  });
  return result;
}

}  // namespace ostraca::router
