#include <algorithm>
#include <iterator>
#include <map>
#include <utility>

#include "proto/key.h"
#include "server/query/expression/accumulator.h"
#include "server/query/pipeline/window/aggregate.h"
#include "server/query/pipeline/window/numbers.h"

namespace ostraca::query::window {
namespace {

constexpr std::size_t kBytesPerEntry = 128;

Value keep_array(Builder& elements, Arena& arena) {
  return arena.copy(Value::array(elements.finish_view()));
}

Value or_null(Value value) { return value.is_missing() ? Value::null() : value; }

class Accumulated final : public Aggregate {
 public:
  Accumulated(const Function& function, MemoryBudget& memory)
      : state_(find_accumulator(function.type->name).create({function.collator, memory})) {}

  void add(const Sample& sample) override { state_->add(sample.value, sample.key); }
  Value result(Samples, Arena& arena) override { return state_->result(arena); }

 private:
  std::unique_ptr<Accumulator> state_;
};

// The first or last values of the window.
class Outermost final : public Aggregate {
 public:
  Outermost(const Function& function, End end, Shape shape)
      : function_(function), end_(end), shape_(shape) {}

  bool reads_window() const override { return true; }

  Value result(Samples window, Arena& arena) override {
    const std::int64_t count = std::min(function_.n, window.size());
    const auto first = end_ == End::kHead ? window.begin() : window.end() - count;
    if (shape_ == Shape::kOne) {
      const bool has_value = count > 0 && !first->value.get().is_missing();
      return or_null(has_value ? first->value : function_.fallback);
    }
    Builder values;
    for (const Sample& sample : Samples{first, first + count}) values.push(sample.value);
    return keep_array(values, arena);
  }

 private:
  const Function& function_;
  End end_;
  Shape shape_;
};

// The values at one end of an order. Equal ones are in the order of arrival.
class Ranked final : public Aggregate {
 public:
  Ranked(const Function& function, MemoryBudget& memory, RankBy by, End end, Shape shape)
      : function_(function), memory_(memory), by_(by), end_(end), shape_(shape) {}

  void add(const Sample& sample) override {
    if (ignores(sample)) return;
    const auto added = entries_.emplace(Rank(key_of(sample), added_++), sample.value).first;
    memory_.charge(cost(*added));
    // A value that has fallen behind can come back only if those ahead of it leave.
    if (function_.bounds.only_grows() && std::ssize(entries_) > function_.n) {
      erase(end_ == End::kHead ? std::prev(entries_.end()) : entries_.begin());
    }
  }
  void remove(const Sample& sample) override {
    if (!ignores(sample)) erase(entries_.find(Rank(key_of(sample), removed_++)));
  }

  Value result(Samples, Arena& arena) override {
    const std::int64_t count = std::min<std::int64_t>(function_.n, std::ssize(entries_));
    auto entry = end_ == End::kHead ? entries_.begin() : std::prev(entries_.end(), count);
    if (shape_ == Shape::kOne) return count == 0 ? Value::null() : or_null(entry->second);
    Builder values;
    for (std::int64_t left = count; left > 0; --left) values.push((entry++)->second);
    return keep_array(values, arena);
  }

 private:
  using Rank = std::pair<std::string, std::int64_t>;
  using Entries = std::map<Rank, OwnedValue>;

  static std::size_t cost(const Entries::value_type& entry) {
    return kBytesPerEntry + entry.first.first.size() + entry.second.get().bytes().size();
  }
  bool ignores(const Sample& sample) const {
    return by_ != RankBy::kSortKey && sample.value.get().is_nullish();
  }
  std::string key_of(const Sample& sample) const {
    if (by_ == RankBy::kSortKey) return sample.key;
    std::string key = encode_key(sample.value, function_.collator);
    if (by_ == RankBy::kValueDescending) invert_key(key);
    return key;
  }
  void erase(Entries::iterator entry) {
    memory_.release(cost(*entry));
    entries_.erase(entry);
  }

  const Function& function_;
  MemoryBudget& memory_;
  RankBy by_;
  End end_;
  Shape shape_;
  Entries entries_;
  std::int64_t added_ = 0;
  std::int64_t removed_ = 0;
};

// Gathers each value, or each element of each.
class Gathering : public Aggregate {
 public:
  explicit Gathering(Items items) : items_(items) {}

  void add(const Sample& sample) final {
    for_each_item(sample.value, [this](Value item) { add_item(item); });
  }
  void remove(const Sample& sample) final {
    for_each_item(sample.value, [this](Value item) { remove_item(item); });
  }

 private:
  virtual void add_item(Value item) = 0;
  virtual void remove_item(Value item) = 0;

  void for_each_item(Value value, FunctionRef<void(Value)> visit) const {
    if (value.is_missing()) return;
    if (items_ == Items::kValues) return visit(value);
    if (!value.is_array()) {
      fail(ErrorCode::kTypeMismatch, "Only arrays can be joined, not {}", type_name(value.type()));
    }
    for (const Element& element : value.as_document()) visit(element.value);
  }

  Items items_;
};

class List final : public Gathering {
 public:
  List(MemoryBudget& memory, Items items) : Gathering(items), memory_(memory) {}

  Value result(Samples, Arena& arena) override {
    Builder values;
    for (const OwnedValue& item : items_) values.push(item);
    return keep_array(values, arena);
  }

 private:
  void add_item(Value item) override {
    memory_.charge(sizeof(OwnedValue) + item.bytes().size());
    items_.emplace_back(item);
  }
  void remove_item(Value item) override {
    memory_.release(sizeof(OwnedValue) + item.bytes().size());
    items_.pop_front();
  }

  MemoryBudget& memory_;
  std::deque<OwnedValue> items_;
};

class Set final : public Gathering {
 public:
  Set(const Function& function, MemoryBudget& memory, Items items)
      : Gathering(items), collator_(function.collator), memory_(memory) {}

  Value result(Samples, Arena& arena) override {
    Builder values;
    for (const auto& [key, member] : members_) values.push(member.value);
    return keep_array(values, arena);
  }

 private:
  struct Member {
    OwnedValue value;
    std::int64_t count = 0;
  };

  static std::size_t cost(std::string_view key, const Member& member) {
    return kBytesPerEntry + key.size() + member.value.get().bytes().size();
  }
  void add_item(Value item) override {
    auto& [key, member] = *members_.try_emplace(encode_key(item, collator_)).first;
    if (++member.count > 1) return;
    member.value = OwnedValue(item);
    memory_.charge(cost(key, member));
  }
  void remove_item(Value item) override {
    const auto found = members_.find(encode_key(item, collator_));
    if (--found->second.count > 0) return;
    memory_.release(cost(found->first, found->second));
    members_.erase(found);
  }

  const Collator* collator_;
  MemoryBudget& memory_;
  std::map<std::string, Member> members_;
};

// Where a document's number lies between the least and the greatest of its window.
class Scaler final : public Aggregate {
 public:
  Scaler(const Function& function, MemoryBudget& memory)
      : function_(function),
        least_(function, memory, RankBy::kValue, End::kHead, Shape::kOne),
        greatest_(function, memory, RankBy::kValueDescending, End::kHead, Shape::kOne) {}

  void add(const Sample& sample) override {
    require_number(sample.value);
    least_.add(sample);
    greatest_.add(sample);
  }
  void remove(const Sample& sample) override {
    least_.remove(sample);
    greatest_.remove(sample);
  }
  Value result(Samples window, Arena& arena) override {
    const Value least = least_.result(window, arena);
    if (least.is_null()) return least;
    span_ = subtract_numbers(greatest_.result(window, arena), least, arena);
    return least;
  }
  bool reads_current() const override { return true; }
  Value apply(Value least, const Sample& current, Arena& arena) override {
    require_number(current.value);
    if (least.is_null() || equal(span_, 0)) return function_.least;
    const Value share = quotient(subtract_numbers(current.value, least, arena), span_, arena);
    const Value width = subtract_numbers(function_.greatest, function_.least, arena);
    return add_numbers(multiply_numbers(share, width, arena), function_.least, arena);
  }

 private:
  static void require_number(Value value) {
    if (value.is_number()) return;
    fail(ErrorCode{10487001}, "$minMaxScaler needs numbers, not {}", type_name(value.type()));
  }

  const Function& function_;
  Ranked least_;
  Ranked greatest_;
  Value span_;
};

}  // namespace

std::unique_ptr<Aggregate> make_accumulated(const Function& function, MemoryBudget& memory) {
  return std::make_unique<Accumulated>(function, memory);
}

std::unique_ptr<Aggregate> make_outermost(const Function& function, MemoryBudget&, End end,
                                          Shape shape) {
  return std::make_unique<Outermost>(function, end, shape);
}

std::unique_ptr<Aggregate> make_ranked(const Function& function, MemoryBudget& memory, RankBy by,
                                       End end, Shape shape) {
  return std::make_unique<Ranked>(function, memory, by, end, shape);
}

std::unique_ptr<Aggregate> make_list(const Function&, MemoryBudget& memory, Items items) {
  return std::make_unique<List>(memory, items);
}

std::unique_ptr<Aggregate> make_set(const Function& function, MemoryBudget& memory, Items items) {
  return std::make_unique<Set>(function, memory, items);
}

std::unique_ptr<Aggregate> make_scaler(const Function& function, MemoryBudget& memory) {
  return std::make_unique<Scaler>(function, memory);
}

}  // namespace ostraca::query::window
