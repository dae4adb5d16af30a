#include "shard/transaction/outcomes.h"

#include <algorithm>
#include <unordered_map>

#include "proto/structure.h"
#include "server/net/sync.h"

namespace ostraca::shard {
namespace {

// As hello's logicalSessionTimeoutMinutes promises.
constexpr std::int64_t kSessionSeconds = std::int64_t{30} * 60;
constexpr std::size_t kExportPieceBytes = std::size_t{1} << 20;
constexpr std::size_t kFirstSweepSessions = 4096;
constexpr std::size_t kKeptRecordBytes = 4096;
constexpr StatementId kCommit{-1};
constexpr std::string_view kFurtherStatements = "more";

// Each outcome is encoded as this, then a sized document that is usually left out.
struct RecordHeader {
  Uuid session;
  TxnNumber number;
  StatementId statement;
  std::int32_t count;
  std::int32_t modified;
  // How long the session had been idle when this was written, so that being copied between shards
  // does not prolong its life. A date would not do: a wrong clock could make a fresh outcome look
  // expired, and its write would be applied again.
  std::uint32_t idle_seconds;
};

struct Record {
  RecordHeader header;
  DocumentView details;
  std::string_view bytes;

  static Record read(ByteReader& reader) {
    const char* start = reader.rest().data();
    Record record{.header = reader.get<RecordHeader>()};
    ByteReader details(reader.get_sized());
    if (!details.done()) record.details = take_sound_document(details);
    record.bytes = {start, reader.rest().data()};
    return record;
  }

  // A record of inserts may stand for further statements too.
  void for_each_statement(FunctionRef<void(StatementId)> visit) const {
    visit(header.statement);
    for (ByteReader more(details[kFurtherStatements].bytes()); !more.done();) {
      visit(more.get<StatementId>());
    }
  }
};

struct UuidHash {
  std::size_t operator()(const Uuid& id) const {
    return std::hash<std::string_view>()({id.bytes.data(), id.bytes.size()});
  }
};

std::int64_t seconds_now() {
  return net::Clock::now().time_since_epoch() / std::chrono::seconds(1);
}

void require_latest(const TransactionId& id, TxnNumber latest) {
  if (id.number >= latest) return;
  fail(ErrorCode::kTransactionTooOld,
       "Cannot use transaction number {} of session {}: {} has already begun",
       static_cast<std::int64_t>(id.number), id.session.to_string(),
       static_cast<std::int64_t>(latest));
}

std::string row_key(const Uuid& session) {
  return table_prefix(TableId::kOutcomes).append(session.bytes.data(), session.bytes.size());
}

}  // namespace

struct OutcomeTable::Session {
  // Returns whether the record was new.
  bool add(const Record& record, std::int64_t now) {
    if (record.header.number < number) return false;
    if (record.header.number > number) {
      number = record.header.number;
      if (records.capacity() > kKeptRecordBytes) records = Buffer();
      records.clear();
      statements.clear();
    }
    const auto place = std::ranges::lower_bound(statements, record.header.statement);
    if (place != statements.end() && *place == record.header.statement) return false;
    statements.insert(place, record.header.statement);
    records.append(record.bytes);
    used_seconds = std::max(used_seconds, now - record.header.idle_seconds);
    return true;
  }

  void forget_records() {
    number = TxnNumber{-1};
    records = Buffer();
    statements.clear();
    unsaved = false;
  }

  // The same on every member.
  TxnNumber number{-1};
  Buffer records;
  std::vector<StatementId> statements;  // The first of each record, ascending.
  ClusterTime changed_at;
  bool unsaved = false;

  std::int64_t used_seconds = -kSessionSeconds;  // On this process's monotonic clock.

  // Known only to the primary.
  TxnNumber begun{-1};
  TxnNumber begun_transaction{-1};
  Stamp last_attempt;
  bool checked_out = false;
  // These belong to whoever has it checked out.
  Fence fence;
  std::optional<TransactionId> delegate;
};

struct OutcomeTable::Impl {
  void apply(std::string_view encoded, ClusterTime time, bool unsaved) {
    Session* session = nullptr;
    Uuid id;
    const std::int64_t now = seconds_now();
    for (ByteReader reader(encoded); !reader.done();) {
      const Record record = Record::read(reader);
      if (session == nullptr || record.header.session != id) {
        id = record.header.session;
        session = &sessions[id];
      }
      if (!session->add(record, now)) continue;
      session->changed_at = time;
      session->unsaved = unsaved;
    }
  }

  void expire(std::int64_t now) {
    std::erase_if(sessions, [&](const auto& entry) {
      const Session& session = entry.second;
      if (session.checked_out || session.used_seconds + kSessionSeconds > now) return false;
      if (!session.records.empty()) expired.push_back(entry.first);
      return true;
    });
    sweep_at = std::max(kFirstSweepSessions, 2 * sessions.size());
  }

  std::mutex mutex;
  net::Condition checked_in;
  std::unordered_map<Uuid, Session, UuidHash> sessions;
  std::vector<Uuid> expired;  // Their saved rows are yet to be erased.
  std::size_t sweep_at = kFirstSweepSessions;
};

OutcomeTable::OutcomeTable() : impl_(std::make_unique<Impl>()) {}
OutcomeTable::~OutcomeTable() = default;

OutcomeTable::Checkout::Checkout(OutcomeTable& table, Uuid session, TxnNumber number,
                                 const Stamp& last_write)
    : table_(table), id_(session), number_(number), last_write_(last_write) {
  const std::int64_t now = seconds_now();
  Impl& impl = *table.impl_;
  std::unique_lock lock(impl.mutex);
  if (impl.sessions.size() >= impl.sweep_at) impl.expire(now);
  impl.checked_in.wait_for(lock, [&] {
    session_ = &impl.sessions[id_];
    return !session_->checked_out;
  });
  require_latest({id_, number}, std::max(session_->number, session_->begun));
  if (number == session_->begun) earlier_attempt_ = session_->last_attempt;
  session_->begun = number;
  session_->used_seconds = now;
  session_->checked_out = true;
}

OutcomeTable::Checkout::~Checkout() {
  const std::lock_guard lock(table_.impl_->mutex);
  session_->last_attempt = last_write_.term != 0 ? last_write_ : earlier_attempt_;
  session_->checked_out = false;
  table_.impl_->checked_in.notify_all();
}

bool OutcomeTable::Checkout::raise_fence(const Fence& fence) {
  if (fence < session_->fence) return false;
  session_->fence = fence;
  return true;
}

std::optional<TransactionId>& OutcomeTable::Checkout::delegate() { return session_->delegate; }

void OutcomeTable::Checkout::refresh() {
  {
    const std::lock_guard lock(table_.impl_->mutex);
    if (session_->number != number_ || session_->records.size() == known_.size()) return;
    known_ = session_->records;
  }
  by_statement_.clear();
  for (ByteReader reader(known_.view()); !reader.done();) {
    const Record record = Record::read(reader);
    const Outcome outcome{record.header.count, record.header.modified, record.details["id"],
                          record.details["document"]};
    record.for_each_statement([&](StatementId id) { by_statement_.emplace_back(id, outcome); });
  }
  std::ranges::sort(by_statement_, {}, &Known::first);
}

std::optional<Outcome> OutcomeTable::Checkout::find(StatementId statement) const {
  const auto found = std::ranges::lower_bound(by_statement_, statement, {}, &Known::first);
  if (found == by_statement_.end() || found->first != statement) return std::nullopt;
  return found->second;
}

std::string_view OutcomeTable::Checkout::encode(StatementId statement, const Outcome& outcome) {
  encoded_.clear();
  encoded_.put(RecordHeader{id_, number_, statement, outcome.count, outcome.modified, 0});
  if (outcome.upserted_id.is_missing() && outcome.document.is_missing()) {
    encoded_.put_sized({});
  } else {
    encoded_.put_sized(
        Document{{"id", outcome.upserted_id}, {"document", outcome.document}}.bytes());
  }
  return encoded_.view();
}

std::string_view OutcomeTable::Checkout::encode_inserts(std::span<const StatementId> statements) {
  encoded_.clear();
  encoded_.put(RecordHeader{id_, number_, statements.front(), 1, 0, 0});
  const auto further = std::as_bytes(statements.subspan(1));
  const Binary ids{{reinterpret_cast<const char*>(further.data()), further.size()}};
  encoded_.put_sized(Document{{kFurtherStatements, ids}}.bytes());
  return encoded_.view();
}

bool OutcomeTable::begin_transaction(const TransactionId& id) {
  const std::int64_t now = seconds_now();
  const std::lock_guard lock(impl_->mutex);
  if (impl_->sessions.size() >= impl_->sweep_at) impl_->expire(now);
  Session& session = impl_->sessions[id.session];
  require_latest(id, std::max(session.number, session.begun));
  if (id.number == session.number || id.number == session.begun_transaction) return false;
  session.begun = id.number;
  session.begun_transaction = id.number;
  session.used_seconds = now;
  return true;
}

bool OutcomeTable::is_committed(const TransactionId& id) const {
  const std::lock_guard lock(impl_->mutex);
  const auto found = impl_->sessions.find(id.session);
  if (found == impl_->sessions.end()) return false;
  const Session& session = found->second;
  require_latest(id, std::max(session.number, session.begun));
  return session.number == id.number && std::ranges::binary_search(session.statements, kCommit);
}

Buffer OutcomeTable::encode_commit(const TransactionId& id) {
  Buffer encoded;
  encoded.put(RecordHeader{id.session, id.number, kCommit, 0, 0, 0});
  encoded.put_sized({});
  return encoded;
}

std::vector<Buffer> OutcomeTable::export_since(ClusterTime since) const {
  std::vector<Buffer> pieces;
  const std::lock_guard lock(impl_->mutex);
  const std::int64_t now = seconds_now();
  for (const auto& [id, session] : impl_->sessions) {
    if (session.changed_at <= since) continue;
    for (ByteReader reader(session.records.view()); !reader.done();) {
      Record record = Record::read(reader);
      if (pieces.empty() || pieces.back().size() + record.bytes.size() > kExportPieceBytes) {
        pieces.emplace_back();
      }
      record.header.idle_seconds = static_cast<std::uint32_t>(now - session.used_seconds);
      pieces.back().put(record.header);
      pieces.back().append(record.bytes.substr(sizeof record.header));
    }
  }
  return pieces;
}

void OutcomeTable::load(const Snapshot& snapshot, ClusterTime time) {
  {
    // After a forced reconfiguration a checkpoint may lack writes that were applied here, and a
    // retry of one must not be told that it is done.
    const std::lock_guard lock(impl_->mutex);
    impl_->expired.clear();
    for (auto& [id, session] : impl_->sessions) session.forget_records();
  }
  for (const auto row =
           snapshot.scan(table_prefix(TableId::kOutcomes), table_end(TableId::kOutcomes));
       row->valid(); row->next()) {
    const std::lock_guard lock(impl_->mutex);
    impl_->apply(row->value(), time, false);
  }
}

void OutcomeTable::apply(std::string_view encoded, ClusterTime time) {
  const std::lock_guard lock(impl_->mutex);
  impl_->apply(encoded, time, true);
}

void OutcomeTable::save(FunctionRef<void(const Change&)> write) {
  const std::lock_guard lock(impl_->mutex);
  impl_->expire(seconds_now());
  for (const Uuid& id : std::exchange(impl_->expired, {})) write({row_key(id), std::nullopt});
  for (auto& [id, session] : impl_->sessions) {
    if (std::exchange(session.unsaved, false)) write({row_key(id), session.records.view()});
  }
}

}  // namespace ostraca::shard
