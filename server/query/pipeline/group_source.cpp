#include "server/query/pipeline/group_source.h"

#include <algorithm>
#include <numeric>

#include "server/query/blank_rows.h"
#include "server/query/expression/frame.h"
#include "server/query/machine.h"
#include "server/query/pipeline/group_feeder.h"
#include "server/query/pipeline/group_table.h"
#include "server/query/spilled_runs.h"

namespace ostraca::query {
namespace {

// Sorting or freeing more would hold up an event loop.
constexpr std::size_t kMaxGroupsHandledInPlace = 4096;

// When its table is full, a source of partial groups gives them and starts afresh. A source of
// final groups spills them by key instead, and at the end merges each key's partials in the order
// in which they were made, so that $first and $push see no difference.
class GroupSource final : public Source {
 public:
  GroupSource(std::shared_ptr<const GroupSpec> spec, GroupPhase phase, Opening& opening)
      : Source("GROUP", std::move(opening.input)),
        spec_(std::move(spec)),
        phase_(phase),
        environment_(opening.environment),
        claim_(environment_.memory),
        runs_("$group", environment_) {
    start_table(environment_.memory_budget_bytes);
    auto* const feeder = dynamic_cast<GroupFeeder*>(&input());
    if (feeder != nullptr && !phase_.takes_partials && feeder->offer(spec_)) feeder_ = feeder;
  }

 private:
  bool fill(Batch& batch) override {
    environment_.cooperate();
    if (!giving_) giving_ = spilled_rows_ ? merge_spilled() : absorb();
    if (!giving_) return true;
    for (; given_ < table_->size() && !batch.full(); ++given_) {
      batch.add_copy(table_->take(given_, phase_.gives_partials));
      require_bounded_nesting(batch.rows.back().document);
    }
    if (given_ < table_->size()) return true;
    giving_ = false;
    given_ = 0;
    const bool more = spilled_rows_ ? !spilled_rows_->exhausted() : has_input();
    start_table(spilled_rows_ ? 0 : environment_.memory_budget_bytes);
    return more;
  }

  bool has_input() const { return input_has_more_ || position_ < input_.rows.size(); }

  // Any one group may have MongoDB's limit for an accumulator, whatever the others take.
  void start_table(std::size_t other_groups_bytes) {
    if (table_) handle_groups([this] { table_.reset(); });
    claim_.release();
    const std::size_t one_group = std::max(environment_.memory_budget_bytes, kDefaultMemoryBudget);
    table_.emplace(*spec_, environment_.collator, other_groups_bytes + one_group);
  }

  void handle_groups(FunctionRef<void()> work) const {
    if (table_->size() <= kMaxGroupsHandledInPlace || environment_.machine == nullptr)
      return work();
    environment_.machine->run_aside(1, work);
  }

  bool is_full() {
    // A merge leaves room for the threads that feed it, unless being full means failing.
    const std::size_t budget = environment_.memory_budget_bytes;
    const bool may_go_on = phase_.takes_partials && environment_.allows_disk;
    return table_->used_bytes() > (may_go_on ? budget / 3 * 2 : budget) ||
           (phase_.gives_partials && table_->largest_group_bytes() > kMaxPartialBytes) ||
           !claim_.hold_or_spill("$group", table_->used_bytes(),
                                 phase_.gives_partials || environment_.allows_disk);
  }

  // Takes in up to a batch, and says whether the table is now to be given.
  bool absorb() {
    if (feeder_ != nullptr) {
      input_has_more_ = feeder_->feed(*table_, [this] { return is_full(); });
      if (is_full() && phase_.gives_partials) return true;
      if (is_full()) spill();
    } else if (position_ == input_.rows.size()) {
      position_ = 0;
      input_has_more_ = input().next(input_);
      if (!phase_.takes_partials && spec_->only_counts()) count();
    }
    while (position_ < input_.rows.size()) {
      const DocumentView row = input_.rows[position_++].document;
      phase_.takes_partials ? table_->merge(row) : table_->accumulate(row);
      if (!is_full()) continue;
      if (phase_.gives_partials) return true;
      spill();
    }
    if (input_has_more_) return false;
    if (runs_.empty()) return true;
    spill();
    start_table(0);
    spilled_ = runs_.merge();
    spilled_rows_.emplace(*spilled_);
    return false;
  }

  void count() {
    std::int64_t documents = std::ssize(input_.rows);
    // This makes counting a whole collection cost the same whatever its size.
    if (auto* const blanks = dynamic_cast<BlankRows*>(&input())) documents += blanks->skip_rest();
    table_->count(documents);
    input_.rows.clear();
  }

  void spill() {
    handle_groups([this] {
      std::vector<std::uint32_t> order(table_->size());
      std::iota(order.begin(), order.end(), 0U);
      std::ranges::sort(order, {}, [this](std::uint32_t group) { return table_->key(group); });
      for (const std::uint32_t group : order) {
        runs_.add({table_->take(group, true), table_->key(group)});
      }
      runs_.end_run();
    });
    ++spills_;
    start_table(environment_.memory_budget_bytes);
  }

  // Fills the table with a few whole groups.
  bool merge_spilled() {
    const std::size_t enough = std::min(Batch::kTargetBytes, environment_.memory_budget_bytes / 2);
    for (const Row* row = spilled_rows_->peek(); row != nullptr; row = spilled_rows_->peek()) {
      if (row->sort_key != last_key_) {
        if (table_->used_bytes() > enough) break;
        last_key_ = row->sort_key;
      }
      table_->merge(row->document);
      claim_.hold("One group of $group", table_->used_bytes());
      spilled_rows_->pop();
      environment_.cooperate();
    }
    return true;
  }

  void describe(Builder& out, Verbosity verbosity) const override {
    if (verbosity == Verbosity::kQueryPlanner) return;
    out.add("usedDisk", spills_ > 0).add("spills", Value::narrowest(spills_));
  }

  std::shared_ptr<const GroupSpec> spec_;
  GroupPhase phase_;
  const Environment& environment_;
  std::optional<GroupTable> table_;
  bool giving_ = false;
  std::size_t given_ = 0;
  MemoryClaim claim_;

  GroupFeeder* feeder_ = nullptr;  // The input, if it gives no rows.
  Batch input_;
  std::size_t position_ = 0;
  bool input_has_more_ = true;

  SpilledRuns runs_;
  std::int64_t spills_ = 0;
  std::unique_ptr<Source> spilled_;
  std::optional<RowReader> spilled_rows_;
  std::string last_key_;
};

}  // namespace

std::unique_ptr<Source> make_group_source(std::shared_ptr<const GroupSpec> spec, GroupPhase phase,
                                          Opening& opening) {
  return std::make_unique<GroupSource>(std::move(spec), phase, opening);
}

}  // namespace ostraca::query
