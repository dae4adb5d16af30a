// The stages that combine several index scans.
#include <algorithm>

#include "server/query/pipeline/sort_pattern.h"
#include "shard/planner/record_set.h"
#include "shard/planner/scan.h"

namespace ostraca::shard {
namespace {

class ManyInputs : public Scan {
 public:
  IndexEntry entry() const override { return inputs_[current_]->entry(); }

 protected:
  ManyInputs(std::string_view name, std::vector<std::unique_ptr<Scan>> inputs)
      : Scan(name), inputs_(std::move(inputs)) {}

  // Takes the current input's record, unless another has given it already.
  bool take_record() {
    record_ = inputs_[current_]->record();
    return seen_.insert(record_.id);
  }

  std::vector<std::unique_ptr<Scan>> inputs_;
  std::size_t current_ = 0;

 private:
  void describe(Builder& out, query::Verbosity verbosity) const override {
    out.open_array("inputStages");
    for (const auto& input : inputs_) {
      input->explain(out.push_document(), verbosity);
      out.close();
    }
    out.close();
  }

  RecordSet seen_;
};

class Union final : public ManyInputs {
 public:
  explicit Union(std::vector<std::unique_ptr<Scan>> inputs) : ManyInputs("OR", std::move(inputs)) {}

  void close_cursors() override {
    for (const auto& input : inputs_) input->close_cursors();
  }

 private:
  bool step() override {
    if (inputs_[current_]->done()) ++current_;
    Scan& input = *inputs_[current_];
    const bool found = input.advance();
    done_ = input.done() && current_ + 1 == inputs_.size();
    return found && take_record();
  }
};

class SortMerge final : public ManyInputs {
 public:
  SortMerge(std::vector<std::unique_ptr<Scan>> inputs, const query::SortPattern& order)
      : ManyInputs("SORT_MERGE", std::move(inputs)), order_(order), keys_(inputs_.size()) {
    for (std::size_t input = 0; input < inputs_.size(); ++input) behind_.push_back(input);
  }

 private:
  bool step() override {
    if (!behind_.empty()) catch_up(behind_.back());
    if (!behind_.empty()) return false;
    done_ = heap_.empty();
    if (done_) return false;
    std::ranges::pop_heap(heap_, Later{keys_});
    current_ = heap_.back();
    heap_.pop_back();
    behind_.push_back(current_);
    return take_record();
  }

  void catch_up(std::size_t number) {
    Scan& input = *inputs_[number];
    const bool found = !input.done() && input.advance();
    if (found || input.done()) behind_.pop_back();
    if (!found) return;
    keys_[number].clear();
    order_.append_key(keys_[number], input.record().document);
    append_record_id(keys_[number], input.record().id);
    heap_.push_back(number);
    std::ranges::push_heap(heap_, Later{keys_});
  }

  struct Later {
    const std::vector<std::string>& keys;
    bool operator()(std::size_t left, std::size_t right) const { return keys[left] > keys[right]; }
  };

  const query::SortPattern order_;   // A copy, since a cursor outlives its pipeline's plan.
  std::vector<std::string> keys_;    // Of each input's record.
  std::vector<std::size_t> heap_;    // The inputs that have a record waiting.
  std::vector<std::size_t> behind_;  // Those that have yet to find their next.
};

}  // namespace

std::unique_ptr<Scan> unite(std::vector<std::unique_ptr<Scan>> inputs,
                            const query::SortPattern* order) {
  if (order == nullptr) return std::make_unique<Union>(std::move(inputs));
  return std::make_unique<SortMerge>(std::move(inputs), *order);
}

}  // namespace ostraca::shard
