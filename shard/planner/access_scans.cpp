// The stages that read records.
#include "proto/json.h"
#include "shard/index/documents.h"
#include "shard/planner/bookmark.h"
#include "shard/planner/fetcher.h"
#include "shard/planner/scan.h"

namespace ostraca::shard {
namespace {

using query::Verbosity;

// After this many neighbouring records, a cursor is likely to repay its opening.
constexpr int kRunForCursor = 8;

class IdScan final : public Scan {
 public:
  IdScan(ScanContext& context, Value id, query::Filter filter)
      : Scan("EXPRESS_IXSCAN"), context_(context), id_(id), fetcher_(context, std::move(filter)) {}

  IndexEntry entry() const override { return {&context_.collection.id_index(), {}}; }

 private:
  bool step() override {
    done_ = true;
    const Collection& collection = context_.collection;
    collection.id_index().count_use();
    const std::optional<RecordId> id = find_record_id(context_.snapshot, collection, id_);
    if (!id || !fetcher_.find(*id)) return false;
    context_.examined = {.keys = 1, .documents = 1};
    record_.id = *id;
    return fetcher_.accept(record_.document);
  }

  void describe(Builder& out, Verbosity verbosity) const override {
    const Index& index = context_.collection.id_index();
    if (fetcher_.filter().conjuncts().size() > 1) describe_filter(out, fetcher_.filter());
    out.add("keyPattern", ostraca::describe(index.key_pattern())).add("indexName", index.name);
    describe_count(out, verbosity, "keysExamined", context_.examined.keys);
    describe_count(out, verbosity, "docsExamined", context_.examined.documents);
  }

  ScanContext& context_;
  Value id_;
  Fetcher fetcher_;
};

class CollectionScan final : public Scan {
 public:
  CollectionScan(ScanContext& context, Direction direction, query::Filter filter)
      : Scan("COLLSCAN"),
        context_(context),
        direction_(direction),
        fetcher_(context, std::move(filter)) {}

  void close_cursors() override { bookmark_.close(cursor_); }

 private:
  bool step() override {
    if (cursor_) {
      cursor_->next();
    } else {
      const TableId table = context_.collection.table;
      cursor_ =
          bookmark_.open(context_.snapshot, table_prefix(table), table_end(table), direction_);
    }
    done_ = !cursor_->valid();
    if (done_) return false;
    ++context_.examined.documents;
    ++examined_;
    fetcher_.take(*cursor_);
    if (!fetcher_.accept(record_.document)) return false;
    record_.id = trailing_record_id(cursor_->key());
    return true;
  }

  void describe(Builder& out, Verbosity verbosity) const override {
    describe_filter(out, fetcher_.filter());
    out.add("direction", direction_name(direction_));
    describe_count(out, verbosity, "docsExamined", examined_);
  }

  ScanContext& context_;
  Direction direction_;
  Fetcher fetcher_;
  std::unique_ptr<Cursor> cursor_;
  Bookmark bookmark_;
  std::int64_t examined_ = 0;
};

class Fetch final : public Scan {
 public:
  Fetch(ScanContext& context, std::unique_ptr<Scan> input, query::Filter filter)
      : Scan("FETCH", std::move(input)), context_(context), fetcher_(context, std::move(filter)) {}

  void close_cursors() override {
    cursor_.reset();
    input_->close_cursors();
  }

 private:
  bool step() override {
    if (!pull()) return false;
    if (context_.fetches_to_spare > 0) {
      --context_.fetches_to_spare;
      return true;
    }
    ++context_.examined.documents;
    ++examined_;
    note_order();
    // A record is absent only if its table has been dropped, which the runner reports.
    const bool found = run_length_ < kRunForCursor ? fetcher_.find(record_.id) : walk_to_record();
    return found && fetcher_.accept(record_.document);
  }

  // Keys such as times and generated ids follow the order of insertion, and stepping to the next
  // record costs a fraction of looking it up.
  void note_order() {
    const std::int64_t gap = static_cast<std::int64_t>(record_.id) - last_id_;
    const bool continues = gap == last_gap_ && (gap == 1 || gap == -1);
    run_length_ = continues ? run_length_ + 1 : 0;
    if (!continues) cursor_.reset();
    last_gap_ = gap;
    last_id_ += gap;
  }

  bool walk_to_record() {
    const TableId table = context_.collection.table;
    if (cursor_ && cursor_->valid()) {
      cursor_->next();
    } else if (last_gap_ > 0) {
      cursor_ = context_.snapshot.scan(record_key(table, record_.id), table_end(table));
    } else {
      cursor_ = context_.snapshot.scan(table_prefix(table), record_key(table, record_.id) + '\0',
                                       Direction::kDescending);
    }
    if (!cursor_->valid() || trailing_record_id(cursor_->key()) != record_.id) return false;
    fetcher_.take(*cursor_);
    return true;
  }

  void describe(Builder& out, Verbosity verbosity) const override {
    describe_filter(out, fetcher_.filter());
    describe_count(out, verbosity, "docsExamined", examined_);
  }

  ScanContext& context_;
  Fetcher fetcher_;
  std::unique_ptr<Cursor> cursor_;
  std::int64_t last_id_ = 0;
  std::int64_t last_gap_ = 0;
  std::int64_t run_length_ = 0;
  std::int64_t examined_ = 0;
};

}  // namespace

std::unique_ptr<Scan> scan_by_id(ScanContext& context, Value id, query::Filter filter) {
  return std::make_unique<IdScan>(context, id, std::move(filter));
}

std::unique_ptr<Scan> scan_collection(ScanContext& context, Direction direction,
                                      query::Filter filter) {
  return std::make_unique<CollectionScan>(context, direction, std::move(filter));
}

std::unique_ptr<Scan> fetch(ScanContext& context, std::unique_ptr<Scan> input,
                            query::Filter filter) {
  return std::make_unique<Fetch>(context, std::move(input), std::move(filter));
}

}  // namespace ostraca::shard
