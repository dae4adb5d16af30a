#include <algorithm>

#include "server/query/field_path.h"
#include "server/query/key_table.h"
#include "server/query/memory_budget.h"
#include "server/query/pipeline/stage_source.h"

namespace ostraca::query {
namespace {

constexpr std::string_view kValueField = "value";

class DistinctSource final : public BlockingSource {
 public:
  DistinctSource(FieldPath path, LeafArray leaf, Opening& opening)
      : BlockingSource("DISTINCT", opening),
        path_(std::move(path)),
        leaf_(leaf),
        memory_("distinct", opening.environment.memory_budget_bytes, opening.environment.memory,
                ErrorCode{17217}),
        seen_(opening.environment.collator) {}

 private:
  void absorb(std::span<const Row> rows) override {
    for (const Row& row : rows) {
      path_.any_value(row.document, leaf_, [this](Value value, int) {
        if (!value.is_missing()) add(value);
        return false;
      });
    }
  }

  void add(Value value) {
    const auto [number, is_new] = seen_.insert(value);
    if (!is_new) return;
    const std::string_view key = seen_.key(number);
    memory_.charge(KeyTable::kBytesPerKey + key.size() + value.bytes().size());
    values_.emplace_back(key, arena_.copy(value));
  }

  void finish() override {
    std::sort(values_.begin(), values_.end(),
              [](const auto& left, const auto& right) { return left.first < right.first; });
  }

  bool emit(Batch& batch) override {
    Builder row;
    while (position_ < values_.size() && !batch.full()) {
      emit_row(row.add(kValueField, values_[position_++].second), batch);
    }
    return position_ < values_.size();
  }

  FieldPath path_;
  LeafArray leaf_;
  MemoryBudget memory_;
  ValueTable seen_;
  std::vector<std::pair<std::string_view, Value>> values_;  // Each with its key.
  Arena arena_;
  std::size_t position_ = 0;
};

class DistinctStage final : public Stage {
 public:
  DistinctStage(std::string_view key, LeafArray leaf)
      : Stage("$distinct", key), path_(key), leaf_(leaf) {}

  std::unique_ptr<Source> open(Opening opening) const override {
    return std::make_unique<DistinctSource>(path_, leaf_, opening);
  }
  void trace_needs(NeededFields& needed) const override {
    needed = {};
    needed.add(path_.has_position() ? path_.front() : path_.dotted());
  }
  std::vector<std::string_view> ignores_repeats_of(bool /*sorted*/) const override {
    return {path_.dotted()};
  }
  std::optional<Halves> halves() const override {
    // The shards have taken arrays apart; one that is left is a value.
    return Halves{shared_from_this(),
                  std::make_shared<DistinctStage>(kValueField, LeafArray::kWhole)};
  }

 private:
  FieldPath path_;
  LeafArray leaf_;
};

}  // namespace

StagePtr make_distinct_stage(std::string_view key) {
  return std::make_shared<DistinctStage>(key, LeafArray::kElements);
}

}  // namespace ostraca::query
