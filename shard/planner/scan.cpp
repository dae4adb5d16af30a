// The stages that only combine, drop or order the records of others, and how a plan is put
// together.
#include "shard/planner/scan.h"

#include <algorithm>

#include "server/query/metadata.h"
#include "server/query/pipeline/sort_pattern.h"
#include "shard/index/entries.h"

namespace ostraca::shard {
namespace {

using query::Meta;
using query::Verbosity;

class Nothing final : public Scan {
 public:
  Nothing() : Scan("EOF") { done_ = true; }

 private:
  bool step() override { return false; }
};

// Puts where a record was found into its document, for $meta.
class NoteOrigin final : public Scan {
 public:
  NoteOrigin(std::unique_ptr<Scan> input, query::MetadataSet wanted)
      : Scan({}, std::move(input)), wanted_(wanted) {}

  void close_cursors() override { input_->close_cursors(); }

 private:
  bool step() override {
    if (!pull()) return false;
    Builder origin;
    if (has(wanted_, Meta::kRecordId)) {
      origin.add(name_of(Meta::kRecordId), record_id_value(record_.id));
    }
    if (const IndexEntry from = entry(); from.index != nullptr && has(wanted_, Meta::kIndexKey)) {
      origin.add(name_of(Meta::kIndexKey), key_values(*from.index, record_.document, from.key));
    }
    document_.reset();
    query::add_with_metadata(record_.document, origin.finish_view(), document_);
    record_.document = document_.finish_view();
    return true;
  }

  query::MetadataSet wanted_;
  Builder document_;
};

class RecordFilter final : public Scan {
 public:
  RecordFilter(std::unique_ptr<Scan> input, query::Filter filter)
      : Scan("FETCH", std::move(input)), filter_(std::move(filter)) {}

  void close_cursors() override { input_->close_cursors(); }

 private:
  bool step() override { return pull() && filter_.matches(record_.document); }

  void describe(Builder& out, Verbosity /*verbosity*/) const override {
    out.add("filter", filter_.to_document());
  }

  query::Filter filter_;
};

class OwnershipFilter final : public Scan {
 public:
  OwnershipFilter(std::unique_ptr<Scan> input, Ownership ownership)
      : Scan("SHARDING_FILTER", std::move(input)), ownership_(std::move(ownership)) {}

  void close_cursors() override { input_->close_cursors(); }

 private:
  bool step() override {
    if (!pull()) return false;
    if (ownership_.contains(record_.document)) return true;
    ++skipped_;
    return false;
  }

  void describe(Builder& out, Verbosity verbosity) const override {
    if (verbosity != Verbosity::kQueryPlanner) out.add("chunkSkips", Value::narrowest(skipped_));
  }

  Ownership ownership_;
  std::int64_t skipped_ = 0;
};

class RecordSort final : public Scan {
 public:
  RecordSort(std::unique_ptr<Scan> input, const query::SortPattern& sort,
             std::optional<std::int64_t> limit)
      : Scan("SORT", std::move(input)), sort_(sort), limit_(limit) {}

 private:
  bool step() override {
    if (!input_->done()) {
      if (input_->advance()) add(input_->record());
      if (input_->done()) std::ranges::sort_heap(keys_);
      return false;
    }
    done_ = position_ + 1 >= keys_.size();
    if (keys_.empty()) return false;
    record_.id = trailing_record_id(keys_[position_++]);
    return true;
  }

  void add(const Record& record) {
    key_.clear();
    sort_.append_key(key_, record.document);
    append_record_id(key_, record.id);
    if (limit_ == std::ssize(keys_)) {
      if (key_ > keys_.front()) return;
      std::ranges::pop_heap(keys_);
      keys_.pop_back();
    }
    keys_.push_back(key_);
    std::ranges::push_heap(keys_);
  }

  const query::SortPattern& sort_;
  std::optional<std::int64_t> limit_;
  std::string key_;
  std::vector<std::string> keys_;  // Each ends with its record's id. A heap until the input ends.
  std::size_t position_ = 0;
};

class LeastRecord final : public Scan {
 public:
  LeastRecord(std::unique_ptr<Scan> input, const query::SortPattern& sort)
      : Scan("SORT", std::move(input)), sort_(sort) {}

 private:
  bool step() override {
    if (!input_->done() && input_->advance()) {
      key_.clear();
      sort_.append_key(key_, input_->record().document);
      if (least_key_.empty() || key_ < least_key_) {
        least_key_ = key_;
        least_ = Document(input_->record().document);
        record_ = {input_->record().id, least_};
      }
    }
    done_ = input_->done();
    return done_ && !least_key_.empty();
  }

  const query::SortPattern& sort_;
  std::string key_;
  std::string least_key_;
  Document least_;
};

std::unique_ptr<Scan> start_indexes(ScanContext& context, Plan& plan, bool needs_documents) {
  const bool alone = plan.indexes.size() == 1;
  // Its entries are the documents.
  if (alone && plan.indexes.front().index->clustered) plan.covered = true;
  const bool fetches = needs_documents && !plan.covered;
  KeyUse use = alone && !needs_documents ? KeyUse::kCount : KeyUse::kLocate;
  if ((needs_documents && plan.covered) || plan.merge_order != nullptr) use = KeyUse::kDecode;
  const query::Filter filter = plan.covered ? plan.residual : query::Filter();
  std::unique_ptr<Scan> scan;
  if (alone) {
    scan = scan_index(context, std::move(plan.indexes.front()), use, filter);
  } else {
    std::vector<std::unique_ptr<Scan>> branches;
    for (IndexAccess& access : plan.indexes) {
      branches.push_back(scan_index(context, std::move(access), use, filter));
    }
    scan = unite(std::move(branches), plan.merge_order);
  }
  return fetches ? fetch(context, std::move(scan), std::move(plan.residual)) : std::move(scan);
}

}  // namespace

std::string_view direction_name(Direction direction) {
  return direction == Direction::kAscending ? "forward" : "backward";
}

void describe_filter(Builder& out, const query::Filter& filter) {
  if (!filter.empty()) out.add("filter", filter.to_document());
}

void describe_count(Builder& out, Verbosity verbosity, std::string_view name, std::int64_t count) {
  if (verbosity != Verbosity::kQueryPlanner) out.add(name, Value::narrowest(count));
}

void Scan::explain(Builder& out, Verbosity verbosity) const {
  if (name_.empty()) return input_->explain(out, verbosity);
  out.add("stage", name_);
  if (verbosity != Verbosity::kQueryPlanner) out.add("nReturned", Value::narrowest(returned_));
  describe(out, verbosity);
  if (!input_) return;
  input_->explain(out.open_document("inputStage"), verbosity);
  out.close();
}

std::unique_ptr<Scan> sort_records(std::unique_ptr<Scan> input, const query::SortPattern& sort,
                                   std::optional<std::int64_t> limit) {
  return std::make_unique<RecordSort>(std::move(input), sort, limit);
}

std::unique_ptr<Scan> least_record(std::unique_ptr<Scan> input, const query::SortPattern& sort) {
  return std::make_unique<LeastRecord>(std::move(input), sort);
}

std::unique_ptr<Scan> start_plan(ScanContext& context, Plan plan, const Ownership& ownership,
                                 bool needs_documents) {
  std::unique_ptr<Scan> scan;
  switch (plan.kind) {
    case Plan::Kind::kNothing: return std::make_unique<Nothing>();
    case Plan::Kind::kId: scan = scan_by_id(context, plan.id, std::move(plan.residual)); break;
    case Plan::Kind::kCollection:
      scan = scan_collection(context, plan.direction, std::move(plan.residual));
      break;
    case Plan::Kind::kCustom:
      scan = plan.start(context);
      if (!plan.residual.empty()) {
        plan.residual.add_needed_fields(context.needed);
        scan = std::make_unique<RecordFilter>(std::move(scan), std::move(plan.residual));
      }
      break;
    case Plan::Kind::kIndexes:
      scan = start_indexes(context, plan,
                           needs_documents || !plan.residual.empty() || ownership.filters());
      break;
  }
  ownership.add_needed_fields(context.needed);
  if (has(plan.metadata, Meta::kIndexKey)) context.needed.add_everything();
  if (ownership.filters() && !plan.checks_ownership) {
    scan = std::make_unique<OwnershipFilter>(std::move(scan), ownership);
  }
  if (has(plan.metadata, Meta::kRecordId) || has(plan.metadata, Meta::kIndexKey)) {
    scan = std::make_unique<NoteOrigin>(std::move(scan), plan.metadata);
  }
  return scan;
}

}  // namespace ostraca::shard
