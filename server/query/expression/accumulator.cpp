#include "server/query/expression/accumulator.h"

#include <cmath>
#include <map>
#include <utility>

#include "proto/fields.h"
#include "proto/key.h"
#include "server/query/expression/field_map.h"
#include "server/query/expression/number_run.h"
#include "server/query/expression/quantile_sketch.h"
#include "server/query/sum.h"

namespace ostraca::query {
namespace {

// About what a container spends on one value, beyond its bytes.
constexpr std::size_t kBytesPerValue = 16;

Value or_null(Value value) { return value.is_missing() ? Value::null() : value; }

DocumentView saved_parts(Value saved) {
  if (!saved.is_document() && !saved.is_array()) {
    fail(ErrorCode::kTypeMismatch, "A shard sent a malformed partial group");
  }
  return saved.as_document();
}

template <bool kMean>
class Total final : public Accumulator {
 public:
  explicit Total(const AccumulatorOptions&) {}

  void add(Value value, std::string_view) override {
    if (!value.is_number()) return;
    sum_.add(value);
    ++count_;
  }
  bool add_run(const NumberRun& run) override {
    if (!run.total) return false;
    if (run.min.type() == Type::kInt) {
      sum_.add_ints(run.total->high.as_long());
    } else {
      sum_.add(run.total->high);
      sum_.add(run.total->low);
    }
    count_ += run.count;
    return true;
  }
  void merge(Value saved) override {
    if (!kMean && saved.is_number()) return sum_.add(saved);
    sum_.add_saved(saved_parts(saved));
    count_ += saved_parts(saved)["count"].as_long();
  }
  Value result(Arena& arena) override {
    if (!kMean) return sum_.total(arena);
    return count_ == 0 ? Value::null() : sum_.mean(count_, arena);
  }
  Value save(Arena& arena) override {
    // A sum of ints that is still one has lost nothing, and is the commonest.
    if (const Value total = sum_.total(arena); !kMean && total.type() == Type::kInt) return total;
    Builder state;
    sum_.save(state.add("count", count_));
    return arena.copy_document(state.finish_view());
  }

 private:
  Sum sum_;
  std::int64_t count_ = 0;
};

// Welford's method, and Chan's for merging. A sample has one degree of freedom less.
template <int kLostDegrees>
class Deviation final : public Accumulator {
 public:
  explicit Deviation(const AccumulatorOptions&) {}

  void add(Value value, std::string_view) override {
    if (!value.is_number()) return;
    const double number = value.to_double();
    const double delta = number - mean_;
    ++count_;
    mean_ += delta / count_;
    squares_ += delta * (number - mean_);
  }
  void merge(Value saved) override {
    const Fields state(saved_parts(saved), "partial deviation");
    const double count = state.required("count", Type::kDouble).as_double();
    if (count == 0) return;
    const double delta = state.required("mean", Type::kDouble).as_double() - mean_;
    const double share = count / (count_ + count);
    squares_ += state.required("squares", Type::kDouble).as_double();
    squares_ += delta * (count_ * share) * delta;
    mean_ += delta * share;
    count_ += count;
  }
  Value result(Arena&) override {
    if (count_ <= kLostDegrees) return Value::null();
    return std::sqrt(squares_ / (count_ - kLostDegrees));
  }
  Value save(Arena& arena) override {
    return arena.copy(Document{{"count", count_}, {"mean", mean_}, {"squares", squares_}});
  }

 private:
  double count_ = 0;
  double mean_ = 0;
  double squares_ = 0;
};

enum class Pick : std::uint8_t { kFirst, kLast, kLeast, kGreatest };

template <Pick kPick>
class Single final : public Accumulator {
 public:
  explicit Single(const AccumulatorOptions& options)
      : collator_(options.collator), memory_(options.memory) {}

  void add(Value value, std::string_view) override {
    if (!replaces(value)) return;
    memory_.release(bytes_.size());
    memory_.charge(value.bytes().size());
    bytes_.clear();
    bytes_.append(value.bytes());
    value_ = or_null(value).relocated(bytes_.data());
  }
  bool add_run(const NumberRun& run) override {
    if (kPick != Pick::kLeast && kPick != Pick::kGreatest) return false;
    add(kPick == Pick::kLeast ? run.min : run.max, {});
    return true;
  }
  Value result(Arena&) override { return or_null(value_); }

 private:
  bool replaces(Value value) const {
    if (kPick == Pick::kFirst) return value_.is_missing();
    if (kPick == Pick::kLast) return true;
    if (value.is_nullish()) return false;
    if (value_.is_missing()) return true;
    const int order = compare(value, value_, collator_);
    return kPick == Pick::kLeast ? order < 0 : order > 0;
  }

  const Collator* collator_;
  MemoryBudget& memory_;
  Value value_;
  Buffer bytes_;
};

// Gathers values into an array: each input, or with kFlatten, the elements of each.
template <bool kUnique, bool kFlatten>
class Gather final : public Accumulator {
 public:
  explicit Gather(const AccumulatorOptions& options) : memory_(options.memory) {
    if (kUnique) seen_ = std::make_unique<ValueTable>(options.collator);
  }

  void add(Value value, std::string_view) override {
    if (value.is_missing()) return;
    if (!kFlatten) return append(value);
    if (!value.is_array()) {
      fail(ErrorCode::kTypeMismatch, "Only arrays can be joined, not {}", type_name(value.type()));
    }
    merge(value);
  }
  void merge(Value saved) override {
    for (const Element& element : saved_parts(saved)) append(element.value);
  }
  Value result(Arena&) override { return Value::array(values_.finish_view()); }

 private:
  void append(Value value) {
    if (kUnique) {
      const auto [number, is_new] = seen_->insert(value);
      if (!is_new) return;
      memory_.charge(seen_->key(number).size() + KeyTable::kBytesPerKey);
    }
    memory_.charge(value.bytes().size() + kBytesPerValue);
    values_.push(value);
  }

  MemoryBudget& memory_;
  std::unique_ptr<ValueTable> seen_;
  Builder values_;
};

class MergeObjects final : public Accumulator {
 public:
  explicit MergeObjects(const AccumulatorOptions& options) : memory_(options.memory) {}

  void add(Value object, std::string_view) override {
    if (object.is_nullish()) return;
    if (!object.is_document()) {
      fail(ErrorCode{5911200}, "$mergeObjects needs objects, not {}", type_name(object.type()));
    }
    for (const auto& [name, value] : object.as_document()) {
      const OwnedValue replaced = fields_.set(name, value);
      if (replaced.get().is_missing()) memory_.charge(name.size() + KeyTable::kBytesPerKey);
      memory_.release(replaced.get().bytes().size());
      memory_.charge(value.bytes().size());
    }
  }
  Value result(Arena& arena) override {
    Builder object;
    fields_.write(object);
    return arena.copy_document(object.finish_view());
  }

 private:
  MemoryBudget& memory_;
  FieldMap<OwnedValue> fields_;
};

enum class RankBy : std::uint8_t { kArrival, kValue, kValueDescending, kSortKey };
enum class Keep : std::uint8_t { kHead, kTail };

// Keeps the n values at one end of an order, and gives them in that order.
template <RankBy kRankBy, Keep kKeep, bool kAsArray = true>
class Ranked final : public Accumulator {
 public:
  explicit Ranked(const AccumulatorOptions& options) : options_(options) {}

  void add(Value value, std::string_view sort_key) override {
    std::string key(sort_key);
    if (kRankBy == RankBy::kArrival) {
      key = encode_key(arrivals_++);
    } else if (kRankBy != RankBy::kSortKey) {
      if (value.is_nullish()) return;
      key = encode_key(value, options_.collator);
      if (kRankBy == RankBy::kValueDescending) invert_key(key);
    }
    const bool full = std::ssize(kept_) == options_.n;
    if (full && (key < worst()->first) != (kKeep == Keep::kHead)) return;
    options_.memory.charge(cost(key, value));
    kept_.emplace(std::move(key), or_null(value));
    if (!full) return;
    options_.memory.release(cost(worst()->first, worst()->second));
    kept_.erase(worst());
  }
  void merge(Value saved) override {
    for (const Element& entry : saved_parts(saved)) {
      const DocumentView parts = saved_parts(entry.value);
      add(parts["value"], parts["key"].bytes());
    }
  }
  Value result(Arena& arena) override {
    if (!kAsArray) return kept_.empty() ? Value::null() : kept_.begin()->second.get();
    Builder values;
    for (const auto& entry : kept_) values.push(entry.second);
    return arena.copy(Value::array(values.finish_view()));
  }
  Value save(Arena& arena) override {
    Builder entries;
    for (const auto& [key, value] : kept_) {
      entries.push_document().add("value", value);
      if (kRankBy == RankBy::kSortKey) entries.add("key", Binary{key});
      entries.close();
    }
    return arena.copy(Value::array(entries.finish_view()));
  }

 private:
  using Entries = std::multimap<std::string, OwnedValue>;

  static std::size_t cost(std::string_view key, Value value) {
    return key.size() + value.bytes().size() + sizeof(Entries::value_type) + kBytesPerValue;
  }
  Entries::iterator worst() {
    return kKeep == Keep::kHead ? std::prev(kept_.end()) : kept_.begin();
  }

  AccumulatorOptions options_;
  Entries kept_;
  std::int64_t arrivals_ = 0;
};

template <bool kAsArray>
class Quantiles final : public Accumulator {
 public:
  explicit Quantiles(const AccumulatorOptions& options) : options_(options) {}

  void add(Value value, std::string_view) override {
    if (!value.is_number() || value.is_nan()) return;
    sketch_.add(value.to_double());
    charge_growth();
  }
  void merge(Value saved) override {
    sketch_.add_saved(saved_parts(saved));
    charge_growth();
  }
  Value result(Arena& arena) override {
    if (!kAsArray) return quantile(options_.fractions.front());
    Builder values;
    for (const double fraction : options_.fractions) values.push(quantile(fraction));
    return arena.copy(Value::array(values.finish_view()));
  }
  Value save(Arena& arena) override { return arena.copy(sketch_.save()); }

 private:
  Value quantile(double fraction) {
    return sketch_.empty() ? Value::null() : Value(sketch_.quantile(fraction));
  }
  void charge_growth() {
    const std::size_t before = std::exchange(charged_bytes_, sketch_.byte_size());
    options_.memory.charge(charged_bytes_ - before);
  }

  AccumulatorOptions options_;
  QuantileSketch sketch_;
  std::size_t charged_bytes_ = 0;
};

template <class State>
std::unique_ptr<Accumulator> create(const AccumulatorOptions& options) {
  options.memory.charge(sizeof(State) + kBytesPerValue);
  return std::make_unique<State>(options);
}

using enum AccumulatorSyntax;

constexpr AccumulatorType kAccumulators[] = {
    {"$sum", create<Total<false>>},
    {"$avg", create<Total<true>>},
    {"$min", create<Single<Pick::kLeast>>},
    {"$max", create<Single<Pick::kGreatest>>},
    {"$first", create<Single<Pick::kFirst>>},
    {"$last", create<Single<Pick::kLast>>},
    {"$count", create<Total<false>>, kEmpty},
    {"$push", create<Gather<false, false>>},
    {"$addToSet", create<Gather<true, false>>},
    {"$concatArrays", create<Gather<false, true>>},
    {"$setUnion", create<Gather<true, true>>},
    {"$mergeObjects", create<MergeObjects>},
    {"$stdDevPop", create<Deviation<0>>},
    {"$stdDevSamp", create<Deviation<1>>},
    {"$firstN", create<Ranked<RankBy::kArrival, Keep::kHead>>, kInputAndN},
    {"$lastN", create<Ranked<RankBy::kArrival, Keep::kTail>>, kInputAndN},
    {"$minN", create<Ranked<RankBy::kValue, Keep::kHead>>, kInputAndN},
    {"$maxN", create<Ranked<RankBy::kValueDescending, Keep::kHead>>, kInputAndN},
    {"$top", create<Ranked<RankBy::kSortKey, Keep::kHead, false>>, kSorted},
    {"$bottom", create<Ranked<RankBy::kSortKey, Keep::kTail, false>>, kSorted},
    {"$topN", create<Ranked<RankBy::kSortKey, Keep::kHead>>, kSortedAndN},
    {"$bottomN", create<Ranked<RankBy::kSortKey, Keep::kTail>>, kSortedAndN},
    {"$median", create<Quantiles<false>>, kMedian},
    {"$percentile", create<Quantiles<true>>, kPercentile},
};

}  // namespace

const AccumulatorType& find_accumulator(std::string_view name) {
  for (const AccumulatorType& type : kAccumulators) {
    if (type.name == name) return type;
  }
  if (name == "$accumulator") unsupported("server-side JavaScript ($accumulator)");
  fail(ErrorCode{15952}, "unknown group operator '{}'", name);
}

}  // namespace ostraca::query
