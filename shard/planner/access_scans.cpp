// The stages that read the store.
#include <algorithm>
#include <unordered_set>

#include "proto/json.h"
#include "shard/index/documents.h"
#include "shard/index/entries.h"
#include "shard/planner/scan.h"

namespace ostraca::shard {
namespace {

using query::Verbosity;

// A seek costs about as much as this many steps.
constexpr int kStepsPerSeek = 6;
// After this many neighbouring records, a cursor is likely to repay its opening.
constexpr int kRunForCursor = 8;

std::string_view direction_name(Direction direction) {
  return direction == Direction::kAscending ? "forward" : "backward";
}

void describe_filter(Builder& out, const query::Filter& filter) {
  if (!filter.empty()) out.add("filter", filter.to_document());
}

void describe_count(Builder& out, Verbosity verbosity, std::string_view name, std::int64_t count) {
  if (verbosity != Verbosity::kQueryPlanner) out.add(name, Value::narrowest(count));
}

class IdScan final : public Scan {
 public:
  IdScan(ScanContext& context, Value id, query::Filter filter)
      : Scan("EXPRESS_IXSCAN"), context_(context), id_(id), filter_(std::move(filter)) {}

 private:
  bool step() override {
    done_ = true;
    const Collection& collection = context_.collection;
    const std::optional<RecordId> id = find_record_id(context_.snapshot, collection, id_);
    if (!id || !context_.snapshot.get(record_key(collection.table, *id), value_)) return false;
    context_.examined = {.keys = 1, .documents = 1};
    record_ = {*id, record_document(value_)};
    return filter_.matches(record_.document);
  }

  void describe(Builder& out, Verbosity verbosity) const override {
    const Index& index = context_.collection.id_index();
    if (filter_.conjuncts().size() > 1) describe_filter(out, filter_);
    out.add("keyPattern", ostraca::describe(index.key_pattern())).add("indexName", index.name);
    describe_count(out, verbosity, "keysExamined", context_.examined.keys);
    describe_count(out, verbosity, "docsExamined", context_.examined.documents);
  }

  ScanContext& context_;
  Value id_;
  query::Filter filter_;
  std::string value_;
};

class CollectionScan final : public Scan {
 public:
  CollectionScan(ScanContext& context, Direction direction, query::Filter filter)
      : Scan("COLLSCAN"), context_(context), direction_(direction), filter_(std::move(filter)) {}

 private:
  bool step() override {
    if (cursor_) {
      cursor_->next();
    } else {
      const TableId table = context_.collection.table;
      cursor_ = context_.snapshot.scan(table_prefix(table), table_end(table), direction_);
    }
    done_ = !cursor_->valid();
    if (done_) return false;
    context_.missed_cache |= cursor_->missed_cache();
    ++context_.examined.documents;
    ++examined_;
    record_.document = record_document(cursor_->value());
    if (!filter_.matches(record_.document)) return false;
    record_.id = trailing_record_id(cursor_->key());
    return true;
  }

  void describe(Builder& out, Verbosity verbosity) const override {
    describe_filter(out, filter_);
    out.add("direction", direction_name(direction_));
    describe_count(out, verbosity, "docsExamined", examined_);
  }

  ScanContext& context_;
  Direction direction_;
  query::Filter filter_;
  std::unique_ptr<Cursor> cursor_;
  std::int64_t examined_ = 0;
};

class IndexScan final : public Scan {
 public:
  IndexScan(ScanContext& context, IndexAccess access, IndexBounds bounds, Direction direction)
      : Scan("IXSCAN"),
        context_(context),
        index_(*access.index),
        access_(std::move(access)),
        bounds_(std::move(bounds)),
        direction_(direction),
        may_repeat_(index_.multikey_fields != 0 && !access_.is_one_key()) {
    context.indexes_read |= std::uint64_t{1} << (&index_ - context.collection.indexes.data());
  }

 private:
  bool step() override {
    move();
    if (!cursor_->valid()) return finish();
    context_.missed_cache |= cursor_->missed_cache();
    ++context_.examined.keys;
    ++examined_;
    const std::string_view key = cursor_->key();
    const IndexBounds::Verdict verdict = bounds_.check(key, direction_, target_);
    if (verdict == IndexBounds::Verdict::kPastEnd) return finish();
    if (verdict == IndexBounds::Verdict::kSeek) {
      ++keys_outside_;
      return false;
    }
    keys_outside_ = 0;
    record_.id = entry_record_id(index_, key, index_.unique ? cursor_->value() : "");
    return !may_repeat_ || seen_.insert(record_.id).second;
  }

  void move() {
    if (!cursor_) {
      cursor_ = context_.snapshot.scan(bounds_.lower(), bounds_.upper(), direction_);
      ++seeks_;
    } else if (keys_outside_ > (bounds_.has_short_gaps() ? kStepsPerSeek : 0)) {
      cursor_->seek(target_);
      ++seeks_;
      keys_outside_ = 0;
    } else {
      cursor_->next();
    }
  }

  bool finish() {
    done_ = true;
    cursor_.reset();
    return false;
  }

  void describe(Builder& out, Verbosity verbosity) const override {
    out.add("keyPattern", index_.key_pattern()).add("indexName", index_.name);
    out.add("isMultiKey", index_.multikey_fields != 0);
    out.add("isUnique", index_.unique).add("isSparse", index_.sparse).add("isPartial", false);
    out.add("indexVersion", index_.spec["v"]).add("direction", direction_name(direction_));
    out.open_document("indexBounds");
    for (std::size_t field = 0; field < index_.fields.size(); ++field) describe_bounds(out, field);
    out.close();
    describe_count(out, verbosity, "keysExamined", examined_);
    describe_count(out, verbosity, "seeks", seeks_);
  }

  // In the order in which the scan meets them.
  void describe_bounds(Builder& out, std::size_t field) const {
    const query::IntervalSet bounds =
        field < access_.bounds.size() ? access_.bounds[field] : query::IntervalSet::all();
    const bool ascending = index_.fields[field].direction == direction_;
    std::vector<std::string> intervals;
    for (const query::Interval& interval : bounds.intervals()) {
      intervals.push_back(
          interval.to_string(ascending ? Direction::kAscending : Direction::kDescending));
    }
    if (!ascending) std::ranges::reverse(intervals);
    out.open_array(index_.paths[field].dotted());
    for (const std::string& interval : intervals) out.push(interval);
    out.close();
  }

  ScanContext& context_;
  const Index& index_;
  IndexAccess access_;
  IndexBounds bounds_;
  Direction direction_;
  bool may_repeat_;
  std::unique_ptr<Cursor> cursor_;
  std::string target_;
  int keys_outside_ = 0;  // In a row.
  std::unordered_set<RecordId> seen_;
  std::int64_t examined_ = 0;
  std::int64_t seeks_ = 0;
};

class Fetch final : public Scan {
 public:
  Fetch(ScanContext& context, std::unique_ptr<Scan> input, query::Filter filter)
      : Scan("FETCH", std::move(input)), context_(context), filter_(std::move(filter)) {}

 private:
  bool step() override {
    if (!pull()) return false;
    ++context_.examined.documents;
    ++examined_;
    note_order();
    // A record is absent only if its table has been dropped, which the runner reports.
    const bool found = run_length_ < kRunForCursor ? get_record() : walk_to_record();
    return found && filter_.matches(record_.document);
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

  bool get_record() {
    if (!context_.snapshot.get(record_key(context_.collection.table, record_.id), value_)) {
      return false;
    }
    record_.document = record_document(value_);
    return true;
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
    context_.missed_cache |= cursor_->missed_cache();
    record_.document = record_document(cursor_->value());
    return true;
  }

  void describe(Builder& out, Verbosity verbosity) const override {
    describe_filter(out, filter_);
    describe_count(out, verbosity, "docsExamined", examined_);
  }

  ScanContext& context_;
  query::Filter filter_;
  std::string value_;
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

std::unique_ptr<Scan> scan_index(ScanContext& context, IndexAccess access, IndexBounds bounds,
                                 Direction direction) {
  return std::make_unique<IndexScan>(context, std::move(access), std::move(bounds), direction);
}

std::unique_ptr<Scan> fetch(ScanContext& context, std::unique_ptr<Scan> input,
                            query::Filter filter) {
  return std::make_unique<Fetch>(context, std::move(input), std::move(filter));
}

}  // namespace ostraca::shard
