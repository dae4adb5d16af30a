#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "proto/function_ref.h"
#include "server/query/expression/accumulator.h"
#include "server/query/expression/expression_list.h"
#include "server/query/key_table.h"
#include "server/query/pipeline/sort_pattern.h"

namespace ostraca::query {

struct GroupSpec {
  struct KeyPart {
    std::string_view name;  // Empty if this is the whole _id.
    Expression value;
  };
  struct Output {
    std::string_view name;
    const AccumulatorType* type;
    Expression input;
    std::vector<double> fractions;
    std::optional<Expression> n;  // Evaluated on the group's _id.
    std::optional<SortPattern> order;

    std::int64_t n_for(Value id, Arena& scratch) const;  // One if it has no n.
  };

  Document written;
  // An _id that is an object has a part for each field, so that it is built only for a new group.
  std::vector<KeyPart> key;
  bool key_is_constant = true;
  std::vector<Output> outputs;

  // The _id of the group whose key has these parts. It may lie in the builder.
  Value id_of(std::span<const Value> parts, Builder& built) const;
  bool only_counts() const;  // One group, whose outputs all count its documents.
};

std::int64_t checked_group_n(Value n, int code);

// Groups in memory, numbered in order of arrival. A partial group is {_id, the saved state of each
// output}. Its owner keeps it within a budget; past its own limit it throws
// Error(ExceededMemoryLimit). It never moves, and the spec must outlive it.
class GroupTable {
 public:
  GroupTable(const GroupSpec& spec, const Collator* collator, std::size_t limit_bytes);
  GroupTable(const GroupTable&) = delete;
  GroupTable& operator=(const GroupTable&) = delete;

  void accumulate(DocumentView document);
  void merge(DocumentView partial);
  void count(std::int64_t documents);  // As that many documents do if the spec only_counts().

  // Lets `add` give values to the accumulators of the group with this key, one for each part.
  using States = std::span<const std::unique_ptr<Accumulator>>;
  void add_to(std::span<const Value> key_values, FunctionRef<void(States)> add);

  std::size_t size() const { return groups_.size(); }
  std::size_t used_bytes() const { return memory_.used_bytes(); }
  std::size_t largest_group_bytes() const { return largest_group_bytes_; }
  std::string_view key(std::size_t group) const { return keys_.key(group); }
  // The group's partial or final row, until the next call. It ends the group's use.
  DocumentView take(std::size_t group, bool as_partial);

 private:
  struct Group {
    Value id;
    std::size_t grown_bytes = 0;
  };
  States states_of(std::size_t group) const;
  std::size_t group_of(std::span<const Value> key_values);
  void start_group(Value id);
  void end_row(std::size_t group, std::size_t bytes_before);

  const GroupSpec& spec_;
  const Collator* collator_;
  MemoryBudget memory_;
  ExpressionList inputs_;  // The key's parts, and then each output's.
  KeyTable keys_;
  std::vector<Group> groups_;
  Arena id_arena_;
  std::vector<std::unique_ptr<Accumulator>> states_;  // Each group's, one after another.
  std::size_t largest_group_bytes_ = 0;
  std::string key_;
  Arena scratch_;
  Builder built_;
};

}  // namespace ostraca::query
