// The stages that only combine, drop or order the records of others, and how a plan is put
// together.
#include "shard/planner/scan.h"

#include <algorithm>
#include <unordered_set>

#include "server/query/pipeline/sort_pattern.h"

namespace ostraca::shard {
namespace {

using query::Verbosity;

class Nothing final : public Scan {
 public:
  Nothing() : Scan("EOF") { done_ = true; }

 private:
  bool step() override { return false; }
};

class Union final : public Scan {
 public:
  explicit Union(std::vector<std::unique_ptr<Scan>> inputs)
      : Scan("OR"), inputs_(std::move(inputs)) {}

 private:
  bool step() override {
    Scan& input = *inputs_[current_];
    const bool found = input.advance();
    record_ = input.record();
    if (input.done()) done_ = ++current_ == inputs_.size();
    return found && seen_.insert(record_.id).second;
  }

  void describe(Builder& out, Verbosity verbosity) const override {
    out.open_array("inputStages");
    for (const auto& input : inputs_) {
      input->explain(out.push_document(), verbosity);
      out.close();
    }
    out.close();
  }

  std::vector<std::unique_ptr<Scan>> inputs_;
  std::size_t current_ = 0;
  std::unordered_set<RecordId> seen_;
};

class RecordFilter final : public Scan {
 public:
  RecordFilter(std::unique_ptr<Scan> input, query::Filter filter)
      : Scan("FETCH", std::move(input)), filter_(std::move(filter)) {}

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

std::unique_ptr<Scan> start_index(ScanContext& context, IndexAccess access, Direction direction) {
  IndexBounds bounds(*access.index, access.bounds);
  return scan_index(context, std::move(access), std::move(bounds), direction);
}

std::unique_ptr<Scan> start_indexes(ScanContext& context, Plan& plan) {
  if (plan.indexes.size() == 1) {
    return start_index(context, std::move(plan.indexes.front()), plan.direction);
  }
  std::vector<std::unique_ptr<Scan>> branches;
  for (IndexAccess& access : plan.indexes) {
    branches.push_back(start_index(context, std::move(access), plan.direction));
  }
  return std::make_unique<Union>(std::move(branches));
}

}  // namespace

void Scan::explain(Builder& out, Verbosity verbosity) const {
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
        scan = std::make_unique<RecordFilter>(std::move(scan), std::move(plan.residual));
      }
      break;
    case Plan::Kind::kIndexes:
      scan = start_indexes(context, plan);
      if (needs_documents || !plan.residual.empty() || ownership.filters()) {
        scan = fetch(context, std::move(scan), std::move(plan.residual));
      }
      break;
  }
  if (!ownership.filters()) return scan;
  return std::make_unique<OwnershipFilter>(std::move(scan), ownership);
}

}  // namespace ostraca::shard
