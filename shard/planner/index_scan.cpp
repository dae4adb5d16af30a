#include <algorithm>

#include "shard/index/entries.h"
#include "shard/index/key_notes.h"
#include "shard/planner/bookmark.h"
#include "shard/planner/fetcher.h"
#include "shard/planner/record_set.h"
#include "shard/planner/scan.h"

namespace ostraca::shard {
namespace {

using query::Verbosity;

// A seek costs about as much as this many steps.
constexpr int kStepsPerSeek = 6;
constexpr std::int64_t kMostSeeksBetweenTries = 16;

std::string_view stage_name(const IndexAccess& access, KeyUse use) {
  if (access.distinct_fields != 0) return "DISTINCT_SCAN";
  if (access.index->clustered) return "CLUSTERED_IXSCAN";
  return use == KeyUse::kCount ? "COUNT_SCAN" : "IXSCAN";
}

IndexBounds bounds_of(const IndexAccess& access) {
  if (!access.key_range) return {*access.index, access.bounds};
  const std::string prefix = table_prefix(access.index->table);
  return {prefix + access.key_range->start, prefix + access.key_range->stop};
}

class IndexScan final : public Scan {
 public:
  IndexScan(ScanContext& context, IndexAccess access, IndexBounds bounds, KeyUse use,
            query::Filter filter)
      : Scan(stage_name(access, use)),
        context_(context),
        index_(*access.index),
        access_(std::move(access)),
        bounds_(std::move(bounds)),
        gives_documents_(use == KeyUse::kDecode),
        fetcher_(context, gives_documents_ ? std::move(filter) : access_.key_filter),
        reads_fields_(gives_documents_ || !fetcher_.filter().empty()),
        may_repeat_(index_.multikey_fields != 0 && !access_.is_one_key()) {
    const auto& indexes = context.collection.indexes;
    const auto position = std::ranges::find(indexes, index_.table, &Index::table) - indexes.begin();
    context.indexes_read |= std::uint64_t{1} << position;
    if (reads_fields_ && access_.decoded_fields) decoder_.emplace(index_, *access_.decoded_fields);
  }

  IndexEntry entry() const override {
    return cursor_ ? IndexEntry{&index_, cursor_->key()} : IndexEntry();
  }
  void close_cursors() override { bookmark_.close(cursor_); }

 private:
  bool step() override {
    move();
    if (!cursor_->valid()) return finish();
    context_.missed_cache |= cursor_->missed_cache();
    ++context_.examined.keys;
    ++examined_;
    const std::string_view key = cursor_->key();
    const IndexBounds::Verdict verdict = check(key);
    if (verdict == IndexBounds::Verdict::kPastEnd) return finish();
    if (verdict == IndexBounds::Verdict::kSeek) {
      ++keys_outside_;
      return false;
    }
    if (keys_outside_ > 0) failed_tries_ = 0;
    keys_outside_ = 0;
    record_.id = entry_record_id(index_, key, index_.unique ? cursor_->value() : "");
    if (may_repeat_ && !seen_.insert(record_.id)) return false;
    if (reads_fields_ && !passes_filter(key)) return false;
    if (access_.distinct_fields != 0) skip_repeats_of(key);
    return true;
  }

  IndexBounds::Verdict check(std::string_view key) {
    if (repeated_.empty() || !key.starts_with(repeated_)) {
      return bounds_.check(key, access_.direction, target_);
    }
    target_ = repeated_;
    if (access_.direction == Direction::kAscending) target_ += kAfterAnyField;
    return IndexBounds::Verdict::kSeek;
  }

  bool passes_filter(std::string_view key) {
    if (index_.clustered) {
      ++context_.examined.documents;
      fetcher_.take(*cursor_);
      return fetcher_.accept(record_.document);
    }
    if (const auto decoded = decoder_ ? decoder_->decode(key, cursor_->value()) : std::nullopt) {
      record_.document = *decoded;
      return fetcher_.filter().matches(record_.document);
    }
    if (!gives_documents_) return true;
    ++context_.examined.documents;
    return fetcher_.find(record_.id) && fetcher_.accept(record_.document);
  }

  void skip_repeats_of(std::string_view key) {
    std::size_t size = kTablePrefixSize;
    for (std::size_t field = 0; field < access_.distinct_fields; ++field) {
      const Direction direction = index_.fields[field].direction;
      const char type =
          direction == Direction::kAscending ? key[size] : static_cast<char>(~key[size]);
      // A null and a missing field share a key, but are not the same value.
      if (type == key_type_byte(Type::kNull)) return;
      size += key_field_size(key.substr(size), direction);
    }
    repeated_ = key.substr(0, size);
  }

  void move() {
    if (!cursor_) {
      cursor_ =
          bookmark_.open(context_.snapshot, bounds_.lower(), bounds_.upper(), access_.direction);
      ++seeks_;
    } else if (keys_outside_ > steps_worth_trying()) {
      cursor_->seek(target_);
      ++seeks_;
      keys_outside_ = 0;
      seeks_before_try_ = seeks_before_try_ > 0 ? seeks_before_try_ - 1
                                                : std::min(failed_tries_++, kMostSeeksBetweenTries);
    } else {
      cursor_->next();
    }
  }

  // The more often steps have failed to get across a gap, the more rarely they are tried.
  int steps_worth_trying() const {
    return has_short_gaps() && seeks_before_try_ == 0 ? kStepsPerSeek : 0;
  }

  bool has_short_gaps() const { return bounds_.has_short_gaps() || access_.distinct_fields != 0; }

  bool finish() {
    done_ = true;
    cursor_.reset();
    return false;
  }

  void describe(Builder& out, Verbosity verbosity) const override {
    describe_filter(out, fetcher_.filter());
    describe_key_pattern(out);
    out.add("indexName", index_.name).add("collation", index_.spec["collation"]);
    out.add("isMultiKey", index_.multikey_fields != 0).open_document("multiKeyPaths");
    for (std::size_t field = 0; field < index_.fields.size(); ++field) {
      const std::string_view path = index_.paths[field].dotted();
      out.add(path, index_.is_multikey(field) ? Array{path} : Array{});
    }
    out.close().add("isUnique", index_.unique || index_.is_converted());
    out.add("isSparse", index_.sparse).add("isPartial", index_.partial_filter != nullptr);
    out.add("indexVersion", index_.spec["v"]).add("direction", direction_name(access_.direction));
    out.open_document("indexBounds");
    for (std::size_t field = 0; !access_.key_range && field < index_.fields.size(); ++field) {
      describe_bounds(out, field);
    }
    out.close();
    describe_count(out, verbosity, "keysExamined", examined_);
    describe_count(out, verbosity, "seeks", seeks_);
  }

  void describe_key_pattern(Builder& out) const {
    if (!access_.view) {
      out.add("keyPattern", index_.key_pattern());
      return;
    }
    out.open_document("keyPattern");
    for (std::size_t field = 0; field < index_.fields.size(); ++field) {
      out.add(index_.paths[field].dotted(), static_cast<int>(index_.fields[field].direction));
    }
    out.close();
  }

  // In the order in which the scan meets them.
  void describe_bounds(Builder& out, std::size_t field) const {
    const query::IntervalSet bounds =
        field < access_.bounds.size() ? access_.bounds[field] : query::IntervalSet::all();
    const bool ascending = index_.fields[field].direction == access_.direction;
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
  bool gives_documents_;
  Fetcher fetcher_;
  bool reads_fields_;
  bool may_repeat_;
  std::optional<KeyDecoder> decoder_;
  std::unique_ptr<Cursor> cursor_;
  Bookmark bookmark_;
  std::string target_;
  std::string repeated_;           // The start of the keys that a distinct scan no longer needs.
  int keys_outside_ = 0;           // In a row.
  std::int64_t failed_tries_ = 0;  // In a row.
  std::int64_t seeks_before_try_ = 0;
  RecordSet seen_;
  std::int64_t examined_ = 0;
  std::int64_t seeks_ = 0;
};

}  // namespace

std::unique_ptr<Scan> scan_index(ScanContext& context, IndexAccess access, KeyUse use,
                                 query::Filter filter) {
  IndexBounds bounds = bounds_of(access);
  return std::make_unique<IndexScan>(context, std::move(access), std::move(bounds), use,
                                     std::move(filter));
}

std::unique_ptr<Scan> scan_index(ScanContext& context, IndexAccess access, IndexBounds bounds,
                                 Direction direction) {
  access.direction = direction;
  return std::make_unique<IndexScan>(context, std::move(access), std::move(bounds), KeyUse::kLocate,
                                     query::Filter());
}

}  // namespace ostraca::shard
