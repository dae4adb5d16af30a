#include "server/commands/cursor_reply.h"

#include <algorithm>

#include "proto/all_but.h"
#include "proto/limits.h"
#include "server/auth/caller.h"
#include "server/auth/clearance.h"
#include "server/commands/arguments_check.h"
#include "server/commands/tail.h"
#include "server/fail_points.h"
#include "server/monitoring/monitoring.h"
#include "server/monitoring/plan_summary.h"
#include "server/node_memory.h"
#include "server/query/collation.h"
#include "server/server.h"

namespace ostraca {
namespace {

constexpr std::int64_t kDefaultFirstBatchRows = 101;
constexpr std::int64_t kUnlimitedRows = INT64_MAX;
// A router holds a batch from every shard at once.
constexpr std::size_t kRoutedBatchBytes = std::size_t{2} << 20;
constexpr std::size_t kBatchStepBytes = std::size_t{256} << 10;
constexpr std::size_t kRowOverheadBytes = 8;
constexpr std::size_t kReplyOverheadBytes = 384;
constexpr std::chrono::milliseconds kDefaultAwaitTime{1000};

constexpr ErrorCode kNotTheCursorsSession{50738};
constexpr ErrorCode kNotTheCursorsTransaction{50740};

// A router's join changes its method on learning that no index served its query.
void add_scanned(Builder& out, query::Examined examined) {
  if (examined.keys == 0 && examined.documents > 0) out.add("docsScanned", examined.documents);
}

// A router may yet make a row smaller, so for it the row need only fit in a message.
void require_sendable(const query::Row& row, bool routed) {
  const std::size_t size = row.document.byte_size() + (routed ? row.sort_key.size() : 0);
  const std::size_t room = routed ? kMaxMessageBytes - kRoutedBatchBytes : kMaxCommandBytes;
  if (size <= room - kReplyOverheadBytes) return;
  fail(ErrorCode::kBSONObjectTooLarge, "A result of {} bytes is over the limit of {}", size,
       routed ? room : kMaxDocumentBytes);
}

// While memory for replies is short, a client's batches end early. It then asks for more of them.
class BatchRoom {
 public:
  BatchRoom(Context& context, bool is_last)
      : claim_(context.server.memory().replies),
        granted_bytes_(is_last || context.connection.multiplexed ? SIZE_MAX
                                                                 : kUncountedMessageBytes) {}

  bool has(std::size_t bytes) {
    if (bytes <= granted_bytes_) return true;
    if (!claim_.try_add(bytes + kBatchStepBytes - granted_bytes_)) return false;
    granted_bytes_ = bytes + kBatchStepBytes;
    return true;
  }

 private:
  MessageMemory::Claim claim_;
  std::size_t granted_bytes_;
};

// A router keeps a batch until its client has read it, so the more cursors are open, the smaller.
std::size_t routed_batch_bytes(Server& server) {
  const std::size_t share = server.memory().message_limits().bytes / (server.cursors().size() + 1);
  return std::clamp(share, kUncountedMessageBytes, kRoutedBatchBytes);
}

struct BatchLimit {
  std::int64_t rows;
  std::size_t bytes = kMaxDocumentBytes;  // Of a batch for a client.
};

// For a getMore that names no size. Pieces that fit the CPU's cache are quicker on both sides.
constexpr BatchLimit kDefaultNextBatch{.rows = kUnlimitedRows, .bytes = std::size_t{2} << 20};

// Adds rows as the array `name`, and for a router, their sort keys.
void add_batch(Builder& out, std::string_view name, OpenCursor& cursor, BatchLimit limit,
               Context& context, BatchRoom room) {
  const bool routed = context.route.has_value();
  std::size_t byte_limit = routed ? kUncountedMessageBytes : limit.bytes;
  std::optional<Builder> sort_keys;
  out.open_array(name);
  for (std::int64_t taken = 0; taken < limit.rows; ++taken) {
    const auto wanted = std::min<std::size_t>(limit.rows - taken, query::Batch::kMaxRows);
    if (cursor.tail != nullptr && !cursor.rows.buffered() && !cursor.tail->fetch(wanted)) break;
    const query::Row* row = cursor.rows.peek(wanted);
    if (row == nullptr) break;
    const std::size_t size = row->document.byte_size();
    require_sendable(*row, routed);
    const std::size_t used = out.byte_size() + (sort_keys ? sort_keys->byte_size() : 0);
    const std::size_t needed = used + size + kRowOverheadBytes;
    if (routed && needed > byte_limit) byte_limit = routed_batch_bytes(context.server);
    if (taken > 0 && (needed > byte_limit || !room.has(needed))) break;
    if (taken == 0) out.reserve(size + kReplyOverheadBytes);
    out.push(row->document);
    if (routed && !row->sort_key.empty()) {
      if (!sort_keys) sort_keys.emplace();
      sort_keys->push(Binary{row->sort_key});
    }
    if (cursor.tail != nullptr) cursor.tail->note_sent(*row);
    cursor.rows.pop();
    ++context.effort.rows_returned;
  }
  cursor.examined = note_reading(context, *cursor.query->source, cursor.examined);
  out.close();
  if (sort_keys) out.add("sortKeys", sort_keys->finish_array());
  if (routed) add_scanned(out, cursor.query->source->examined());
}

// Thousands of cursors may wait for minutes, so each keeps only what it cannot get again.
void pause(OpenCursor& cursor) {
  if (!cursor.rows.buffered()) cursor.rows = query::RowReader(*cursor.query->source);
  cursor.query->pausables.pause_all();
}

// For the profiler. `opened` is the cursor's first command, if this is a later one.
void note_cursor(Context& context, CursorId id, bool exhausted, DocumentView opened = {}) {
  if (!context.server.monitoring().profiler.may_report(context)) return;
  Builder out;
  if (!opened.empty() && opened.byte_size() <= Profiler::kMaxCommandBytes) {
    out.open_document("originatingCommand");
    add_all_but(out, opened, "$route");
    out.close();
  }
  if (id != CursorId()) out.add("cursorid", static_cast<std::int64_t>(id));
  if (exhausted) out.add("cursorExhausted", true);
  context.effort.cursor_fields = out.finish();
}

void add_position(Builder& out, const OpenCursor& cursor, bool routed) {
  out.add("ns", cursor.query->collection().full());
  if (cursor.query->lacks_shards) out.add("partialResultsReturned", true);
  if (cursor.snapshot_time) out.add("atClusterTime", *cursor.snapshot_time);
  if (cursor.query->feed == nullptr) return;
  out.add("postBatchResumeToken", cursor.tail->position(cursor.rows.buffered()).encode());
  const ClusterTime addition = cursor.query->feed->last_addition();
  if (routed && addition != ClusterTime()) out.add("lastAddition", addition);
}

// Null unless the query is a change stream or is tailable.
Tail* add_tail(Query& query) {
  if (query.feed == nullptr && query.tailed == nullptr) return nullptr;
  auto owned = std::make_unique<Tail>(query);
  Tail* tail = owned.get();
  tail->start_reply({});
  query.source = std::move(owned);
  return tail;
}

bool awaits_data(const Query& query) {
  return query.feed != nullptr || (query.tailed != nullptr && query.command["awaitData"].truthy());
}

// A getMore's maxTimeMS says how long to wait for rows.
net::Duration patience_of(const Arguments& args, std::optional<net::Duration> given,
                          const Query& query) {
  if (args.has("maxTimeMS") && !awaits_data(query)) {
    fail(ErrorCode::kBadValue, "getMore takes maxTimeMS only for a cursor that awaits data");
  }
  if (given) return *given;
  return awaits_data(query) && !args.has("maxTimeMS") ? kDefaultAwaitTime : net::Duration();
}

net::Deadline start_get_more(OpenCursor& cursor, net::Duration patience) {
  if (cursor.tail != nullptr) cursor.tail->start_reply(patience);
  if (cursor.tail != nullptr || !cursor.time_left) return net::kNever;
  return fail_points::deadline_for(net::Clock::now(), *cursor.time_left);
}

std::optional<net::Duration> time_left() {
  const net::Deadline deadline = net::TimeLimit::current();
  return deadline == net::kNever ? std::nullopt : std::optional(deadline - net::Clock::now());
}

std::optional<TxnNumber> transaction_number(const Context& context) {
  return context.transaction ? std::optional(context.transaction->id.number) : std::nullopt;
}

// Its user may have lost, since opening it, the right to do so.
void require_same_user(const Context& context, const OpenCursor& cursor) {
  const auth::Clearance clearance(context);
  if (clearance.user() == nullptr) return;
  if (cursor.owner != auth::Caller(context.caller).uid()) {
    fail(ErrorCode::kUnauthorized, "not authorized: the cursor is another user's");
  }
  if (cursor.query->command.empty()) return;
  const Arguments opened(cursor.query->command, cursor.query->collection().database());
  clearance.require(require_command(context.server.commands(), opened.name()).privilege, opened);
}

void require_owner(const Context& context, const Arguments& args, const OpenCursor& cursor) {
  require_same_user(context, cursor);
  const Namespace& name = cursor.query->collection();
  if (name.database() != args.database() || name.collection() != args.string("collection")) {
    fail(ErrorCode::kUnauthorized, "The cursor belongs to the namespace {}", name.full());
  }
  if (context.route) return;
  if (cursor.session != context.session) {
    fail(kNotTheCursorsSession, "The cursor was created in another session");
  }
  if (cursor.transaction && cursor.transaction != transaction_number(context)) {
    fail(kNotTheCursorsTransaction, "The cursor can be used only in its own transaction");
  }
  cursor.api.require_same(context, "cursor");
}

}  // namespace

FirstBatch FirstBatch::of_cursor_field(const Arguments& args) {
  const Fields cursor(args.document_or_empty("cursor"), "cursor");
  return {.size = cursor.allow_only({"batchSize"}).optional_count("batchSize")};
}

Document reply_with_cursor(Context& context, std::unique_ptr<Query> query, FirstBatch batch) {
  const bool routed = context.route.has_value();
  std::int64_t rows = batch.size.value_or(kDefaultFirstBatchRows);
  if (routed && context.route->partial) {
    // The merger may need more of this shard's rows than the client will get.
    rows = query->command.view().front().name == "find" ? std::max(rows, kDefaultFirstBatchRows)
                                                        : kUnlimitedRows;
    batch.is_last = false;
  }

  Tail* const tail = add_tail(*query);
  OpenCursor cursor(std::move(query));
  cursor.tail = tail;
  cursor.snapshot_time = context.read_concern.at;
  Builder out;
  add_batch(out.open_document("cursor"), "firstBatch", cursor, {rows}, context,
            {context, batch.is_last});
  // A router's single batch may be larger than the pieces in which it gets it.
  const bool finished = cursor.rows.exhausted() || (batch.is_last && !routed);
  add_position(out, cursor, routed);
  // A router does not know the default collation of a collection that is not sharded.
  if (const Collator* collator = cursor.query->environment.collator;
      routed && collator != nullptr) {
    out.add("collation", query::collation_spec(collator));
  }
  CursorId id{};
  if (!finished) {
    pause(cursor);
    cursor.owner = auth::Caller(context.caller).uid();
    cursor.session = context.session;
    cursor.transaction = transaction_number(context);
    cursor.api = ApiParameters::of(context);
    cursor.time_left = time_left();
    cursor.never_times_out = batch.never_times_out;
    cursor.routed =
        routed && cursor.query->feed == nullptr;  // A change stream is simply opened again.
    id = context.server.cursors().add(std::make_unique<OpenCursor>(std::move(cursor)));
    context.opened_cursor = id;
  }
  note_cursor(context, id, finished);
  return out.add("id", static_cast<std::int64_t>(id)).close().finish();
}

Document reply_with_documents(Context& context, Namespace name, std::vector<Document> rows,
                              FirstBatch batch) {
  auto query = std::make_unique<Query>();
  query->environment.ns = std::move(name);
  query->source = query::make_documents_source(std::move(rows));
  if (!batch.size) batch.size = kUnlimitedRows;
  return reply_with_cursor(context, std::move(query), batch);
}

Document reply_with_next_batch(Context& context, const Arguments& args) {
  const auto id = static_cast<CursorId>(args.required(args.name(), Type::kLong).as_long());
  const std::int64_t asked = args.optional_count("batchSize").value_or(0);
  const std::optional<net::Duration> max_time = parse_max_time(args["maxTimeMS"]);
  if (args.has("term")) args.required("term", Type::kLong);

  CursorTable::Lease lease(context.server.cursors(), id);
  OpenCursor& cursor = lease.cursor();
  lease.keep(true);
  require_owner(context, args, cursor);
  const net::Duration patience = patience_of(args, max_time, *cursor.query);
  lease.keep(false);

  const net::Deadline began = net::Clock::now();
  const net::TimeLimit limit(start_get_more(cursor, patience));
  Builder out;
  try {
    fail_points::after_cursor_checkout(context);
    add_batch(out.open_document("cursor"), "nextBatch", cursor,
              asked == 0 ? kDefaultNextBatch : BatchLimit{asked}, context, {context, false});
  } catch (const Error& error) {
    if (cursor.query->feed != nullptr) label_stream_error(context, error);
    throw;
  }
  add_position(out, cursor, context.route.has_value());
  const bool more = !cursor.rows.exhausted();
  if (more) pause(cursor);
  lease.keep(more);
  note_cursor(context, id, !more, cursor.query->command);
  if (cursor.time_left) *cursor.time_left -= net::Clock::now() - began;
  if (more && context.exhaust_allowed) context.next_command = Document(args.all());
  return out.add("id", more ? static_cast<std::int64_t>(id) : 0).close().finish();
}

}  // namespace ostraca
