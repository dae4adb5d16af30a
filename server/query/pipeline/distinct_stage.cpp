#include <algorithm>

#include "server/query/field_path.h"
#include "server/query/key_table.h"
#include "server/query/memory_budget.h"
#include "server/query/pipeline/stage_source.h"

namespace ostraca::query {
namespace {

constexpr std::string_view kValueField = "value";
constexpr std::size_t kMaxPartialTableBytes = std::size_t{4} << 20;

// Of equal values it gives the first. A partial one, which is one thread's share, gives what it has
// whenever its table is full, and starts afresh.
class DistinctSource final : public Source {
 public:
  DistinctSource(FieldPath path, LeafArray leaf, bool is_partial, Opening& opening)
      : Source("DISTINCT", std::move(opening.input)),
        path_(std::move(path)),
        leaf_(leaf),
        is_partial_(is_partial),
        environment_(opening.environment) {}

 private:
  struct Table {
    Table(const Environment& environment, std::size_t limit_bytes)
        : memory("distinct", limit_bytes, environment.memory, ErrorCode{17217}),
          seen(environment.collator) {}

    MemoryBudget memory;
    ValueTable seen;
    std::vector<std::pair<std::string_view, Value>> values;  // Each with its key.
    Arena arena;
    bool is_closed = false;
    std::size_t given = 0;
  };

  bool fill(Batch& batch) override {
    environment_.cooperate();
    if (!table_)
      table_.emplace(environment_, is_partial_ ? SIZE_MAX : environment_.memory_budget_bytes);
    if (!table_->is_closed) absorb();
    if (!table_->is_closed) return true;
    Builder row;
    while (table_->given < table_->values.size() && !batch.full()) {
      emit_row(row.add(kValueField, table_->values[table_->given++].second), batch);
    }
    if (table_->given < table_->values.size()) return true;
    table_.reset();
    return input_has_more_;
  }

  void absorb() {
    input_has_more_ = input().next(input_);
    for (const Row& row : input_.rows) {
      path_.any_value(row.document, leaf_, [this](Value value, int) {
        if (!value.is_missing()) add(value);
        return false;
      });
    }
    const std::size_t enough = std::min(environment_.memory_budget_bytes, kMaxPartialTableBytes);
    table_->is_closed = !input_has_more_ || (is_partial_ && table_->memory.used_bytes() > enough);
    if (!table_->is_closed || is_partial_) return;
    std::sort(table_->values.begin(), table_->values.end(),
              [](const auto& left, const auto& right) { return left.first < right.first; });
  }

  void add(Value value) {
    const auto [number, is_new] = table_->seen.insert(value);
    if (!is_new) return;
    const std::string_view key = table_->seen.key(number);
    table_->memory.charge(KeyTable::kBytesPerKey + key.size() + value.bytes().size());
    table_->values.emplace_back(key, table_->arena.copy(value));
  }

  FieldPath path_;
  LeafArray leaf_;
  bool is_partial_;
  const Environment& environment_;
  std::optional<Table> table_;
  Batch input_;
  bool input_has_more_ = true;
};

class DistinctStage final : public Stage {
 public:
  DistinctStage(std::string_view key, LeafArray leaf, bool is_partial = false)
      : Stage("$distinct", key), key_(key), path_(key), leaf_(leaf), is_partial_(is_partial) {}

  std::unique_ptr<Source> open(Opening opening) const override {
    return std::make_unique<DistinctSource>(path_, leaf_, is_partial_, opening);
  }
  void trace_needs(NeededFields& needed) const override {
    needed = {};
    needed.add(path_.has_position() ? path_.front() : path_.dotted());
  }
  std::vector<std::string_view> ignores_repeats_of(bool /*sorted*/) const override {
    return {path_.dotted()};
  }
  std::optional<Halves> halves() const override { return Halves{shared_from_this(), merger()}; }
  std::optional<Halves> parallel_halves(const Environment&) const override {
    return Halves{std::make_shared<DistinctStage>(key_, leaf_, true), merger()};
  }

 private:
  // The first half has taken arrays apart; one that is left is a value.
  static StagePtr merger() {
    return std::make_shared<DistinctStage>(kValueField, LeafArray::kWhole);
  }

  std::string_view key_;
  FieldPath path_;
  LeafArray leaf_;
  bool is_partial_;
};

}  // namespace

StagePtr make_distinct_stage(std::string_view key) {
  return std::make_shared<DistinctStage>(key, LeafArray::kElements);
}

}  // namespace ostraca::query
