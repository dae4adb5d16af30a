#include "shard/changes/feed.h"

#include <algorithm>
#include <atomic>

#include "server/commands/change_feed.h"
#include "server/query/needed_fields.h"
#include "server/query/pipeline/catalog_stage.h"
#include "shard/bucket/description.h"
#include "shard/catalog/listing.h"
#include "shard/changes/history.h"
#include "shard/changes/rendering.h"
#include "shard/index/stored_record.h"
#include "shard/planner/scan_source.h"
#include "shard/replication/disk.h"
#include "shard/transaction/sequencer.h"

namespace ostraca::shard {
namespace {

using query::ResumeToken;
using replication::MemberState;

// A member that cannot close a time within this is cut off, and the router should try another.
constexpr std::chrono::seconds kAdvanceTimeout{5};

// The earliest time that an event above `position` may have.
ClusterTime first_time_beyond(const ResumeToken& position) {
  const ClusterTime time = position.time();
  if (position < ResumeToken::after(time) || time == ClusterTime::max()) return time;
  return ClusterTime::from_bits(time.bits() + 1);
}

// Reads documents from the puts of one write set, which has every segment of those that it is asked
// for.
class LoggedRecord final : public StoredRecord {
 public:
  void begin(std::string_view items) {
    items_ = items;
    puts_.clear();
  }

  DocumentView read(const EventSubject& subject, const RecordId& id) {
    const std::string key = record_key(subject.table, id);
    hold(subject.segment_table, key, find_put(key));
    return whole();
  }

  Bucket read_bucket(const EventSubject& subject, const RecordId& id) {
    return Bucket(find_put(record_key(subject.table, id)));
  }

 private:
  std::string_view read_segment(const std::string& key, std::uint32_t /*run*/) override {
    return find_put(key);
  }

  std::string_view find_put(std::string_view key) {
    for (ByteReader reader(puts_.empty() ? items_ : ""); !reader.done();) {
      const Item item = Item::read(reader);
      if (item.kind == ItemKind::kPut) puts_.push_back(item.change());
    }
    if (const Change* put = find_change(puts_, key)) return *put->value;
    fail(ErrorCode::kChangeStreamFatalError, "The log lacks the document of an event");
  }

  std::string_view items_;
  Overlay puts_;  // Once an event has needed one.
};

// An event that stands for one for each row of a bucket. It decodes none until one is shown.
class LoggedBucket {
 public:
  LoggedBucket(LoggedEvent event, LoggedRecord& record)
      : event_(std::move(event)),
        description_(BucketDescription::decode(event_.document)),
        bucket_(event_.kind == EventKind::kInsertBucket
                    ? record.read_bucket(event_.subject, event_.record)
                    : Bucket(description_.excerpt)) {
    event_.kind = kind_of_row(event_.kind);
  }

  const LoggedEvent* next() { return given_++ < bucket_.rows() ? &event_ : nullptr; }

  // Of the row that next() gave.
  void add_documents(EventSetting& setting) {
    arena_.clear();
    if (event_.kind == EventKind::kUpdate) {
      setting.new_document = build(new_rows_, event_.new_document[description_.fields.meta]);
    } else if (event_.kind == EventKind::kInsert) {
      setting.new_document = build(new_rows_, description_.meta);
      return;
    }
    if (event_.subject.keeps_images) {
      setting.old_document = build(old_rows_, description_.meta);
    } else if (event_.kind == EventKind::kDelete) {
      key_.reset();
      add_document_key(build(old_rows_, description_.meta), event_.subject.shard_key, key_);
      setting.old_document = key_.finish_view();
    }
  }

 private:
  static EventKind kind_of_row(EventKind kind) {
    if (kind == EventKind::kInsertBucket) return EventKind::kInsert;
    return kind == EventKind::kUpdateBucket ? EventKind::kUpdate : EventKind::kDelete;
  }

  DocumentView build(std::optional<BucketRows>& rows, Value meta) {
    if (!rows) {
      const bool is_whole = event_.kind == EventKind::kInsert || event_.subject.keeps_images;
      rows.emplace().open(bucket_, description_.fields, meta, description_.logged_fields(is_whole));
    }
    return rows->build(given_ - 1, arena_);
  }

  LoggedEvent event_;
  BucketDescription description_;
  Bucket bucket_;
  std::size_t given_ = 0;
  std::optional<BucketRows> old_rows_;
  std::optional<BucketRows> new_rows_;
  Arena arena_;
  Builder key_;
};

// The events of one commit, with their documents.
class CommitReader {
 public:
  CommitReader(History& history, Commit commit) : history_(history), commit_(std::move(commit)) {}

  // Null at the end. It lasts until the next call.
  const LoggedEvent* next() {
    ++ordinal_;
    const LoggedEvent* event = bucket_ ? bucket_->next() : nullptr;
    if (event != nullptr) return event;
    bucket_.reset();
    while ((event = events_.next()) == nullptr) {
      if (!next_write_set()) return nullptr;
    }
    return event->kind < EventKind::kInsertBucket ? event : bucket_.emplace(*event, record_).next();
  }

  // These are for the event that next() gave.
  ResumeToken token(std::uint64_t shard) const {
    return {commit_.time, shard, commit_.logged_at, ordinal_};
  }
  EventSetting setting(const LoggedEvent& event, const ResumeToken& token) {
    EventSetting setting{token, commit_.transaction, lsid_, event.new_document, event.document};
    if (bucket_) {
      bucket_->add_documents(setting);
    } else if (event.record != RecordId{}) {
      setting.new_document = record_.read(event.subject, event.record);
    }
    return setting;
  }

 private:
  bool next_write_set() {
    while (write_sets_.done()) {
      if (next_piece_ == commit_.pieces.size()) return false;
      piece_ = history_.load(commit_.pieces[next_piece_++]);
      write_sets_ = ByteReader(piece_.write_sets);
    }
    const std::string_view items = LoggedWriteSet::read(write_sets_).items;
    if (commit_.transaction && next_piece_ == 1) note_lsid(items);
    events_ = EventReader(find_events(items));
    record_.begin(items);
    return true;
  }

  // A transaction's first step may be nothing but that.
  void note_lsid(std::string_view items) {
    ByteReader reader(items);
    if (reader.done()) return;
    const Item item = Item::read(reader);
    if (item.kind == ItemKind::kEvents && !item.key.empty()) lsid_ = Document(Buffer(item.key));
  }

  History& history_;
  Commit commit_;
  Document lsid_;
  std::size_t next_piece_ = 0;
  Piece piece_;
  ByteReader write_sets_{{}};
  EventReader events_{{}};
  LoggedRecord record_;
  std::optional<LoggedBucket> bucket_;
  std::uint32_t ordinal_ = 0;
};

class LogFeed final : public ChangeFeed {
 public:
  LogFeed(Engine& engine, const Context& context, query::ChangeStreamSpec spec)
      : engine_(engine),
        log_(engine.replica().committed_log()),
        spec_(std::move(spec)),
        shard_(replication::checksum(engine.replica().set_name())),
        needs_primary_(context.route && !context.secondary_ok),
        position_(spec_.start.value_or(ResumeToken::after(engine.sequencer().applied_time()))),
        history_(engine, first_time_beyond(position_)) {
    // The router took the start from other shards' clocks, and no later write may fall below it.
    if (context.route && position_.time() <= engine.clock().latest()) advance(position_.time());
  }

  ResumeToken position() const override { return position_; }
  ClusterTime last_addition() const override {
    return engine_.catalog().find_database(kAdditionsDatabase).version;
  }

  bool wait(net::Deadline deadline) override {
    if (history_.is_behind()) return true;
    if (const ClusterTime wanted = wanted_; wanted > reported_) {
      if (position_ >= ResumeToken::after(wanted)) {
        reported_ = wanted;
        return false;
      }
      if (advance(wanted)) return true;
    }
    return net::Clock::now() < deadline && log_.wait(generation_, deadline);
  }

  void hurry(ClusterTime time) override {
    // The cursor table's mutex keeps the callers apart.
    wanted_ = std::max(wanted_.load(), time);
    log_.wake();
  }

 private:
  bool add_rows(query::Batch& batch) override {
    check_role();
    generation_ = log_.generation();
    for (bool has_scanned = false; !batch.full();) {
      if (invalidation_) return add_invalidation(batch);
      if (commit_) {
        add_next_event(batch);
      } else if (std::optional<Commit> next = history_.take()) {
        commit_.emplace(history_, std::move(*next));
      } else if (!std::exchange(has_scanned, true)) {
        history_.scan();
      } else {
        position_ = std::max(position_, ResumeToken::after(history_.closed_time()));
        break;
      }
    }
    return true;
  }

  void add_next_event(query::Batch& batch) {
    net::cooperate();
    const LoggedEvent* event = commit_->next();
    if (event == nullptr) return commit_.reset();
    const ResumeToken token = commit_->token(shard_);
    if (!is_shown(*event, spec_)) {
      has_foreign_start_ |= token == spec_.start;
      return;
    }
    if (has_foreign_start_) {
      fail(ErrorCode::kChangeStreamFatalError, "The resume token is not one of this stream's");
    }
    if (invalidates(*event, spec_) && token.invalidation() > position_) {
      invalidation_ = token.invalidation();
    }
    if (token <= position_) return;
    render_event(*event, commit_->setting(*event, token), spec_, built_);
    add_row(token, batch);
  }

  bool add_invalidation(query::Batch& batch) {
    render_invalidation(*invalidation_, built_);
    add_row(*invalidation_, batch);
    return false;
  }

  void add_row(const ResumeToken& token, query::Batch& batch) {
    batch.add_copy(built_.finish_view(), token.bytes());
    built_.reset();
    position_ = token;
  }

  // A direct stream goes on wherever the log does. A router's moves to the new primary, which alone
  // is sure to hear of new writes.
  void check_role() const {
    const MemberState state = engine_.replica().state();
    if (state == MemberState::kPrimary) return;
    if (needs_primary_) fail(ErrorCode::kPrimarySteppedDown, "The primary stepped down");
    if (state != MemberState::kSecondary) {
      fail(ErrorCode::kNotPrimaryOrSecondary, "node is not in primary or secondary state");
    }
  }

  // Returns false if an undecided transaction still keeps the time open.
  bool advance(ClusterTime time) {
    const net::Deadline now = net::Clock::now();
    const net::TimeLimit limit(now + kAdvanceTimeout, ErrorCode::kNetworkTimeout);
    return engine_.wait_for_closed_time(time, now, true);
  }

  Engine& engine_;
  replication::CommittedLog& log_;
  query::ChangeStreamSpec spec_;
  std::uint64_t shard_;
  bool needs_primary_;

  ResumeToken position_;
  History history_;
  std::optional<CommitReader> commit_;
  std::optional<ResumeToken> invalidation_;  // It is the next event, and the last.
  bool has_foreign_start_ = false;
  Builder built_;

  std::uint64_t generation_ = 0;  // The log's, before it was last looked at.
  std::atomic<ClusterTime> wanted_{};
  ClusterTime reported_;  // The last wanted time that ended a wait.
};

// For updateLookup, which reads the latest state.
class CurrentCollections final : public query::Collections {
 public:
  explicit CurrentCollections(Engine& engine) : engine_(engine) {}

  std::unique_ptr<query::Source> open(const query::Pipeline& pipeline) override {
    const query::Environment& environment = pipeline.environment();
    return pipeline.run(open_scan({engine_.read(environment.ns)}, *pipeline.scan(), environment));
  }
  std::unique_ptr<query::Source> provide(const query::NodeSourceRequest& request) override {
    if (request.name != query::kDescribeSource) {
      unsupported(fmt::format("{} in a change stream", request.name));
    }
    return query::make_documents_source(describe_name(engine_.catalog(), request.ns));
  }

 private:
  Engine& engine_;
};

}  // namespace

void open_change_stream(Engine& engine, const Context& context, Query& query,
                        const query::Pipeline& pipeline) {
  engine.catalog().find(query.collection()).refuse_view();
  auto feed = std::make_unique<LogFeed>(engine, context, *pipeline.change_stream());
  query.feed = feed.get();
  query.collections = std::make_unique<CurrentCollections>(engine);
  query.source = pipeline.run(std::move(feed));
}

}  // namespace ostraca::shard
