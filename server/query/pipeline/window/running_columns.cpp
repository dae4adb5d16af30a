// The functions that run along a partition, and have no window.
#include <deque>
#include <utility>

#include "proto/decimal.h"
#include "server/query/pipeline/window/function.h"
#include "server/query/pipeline/window/numbers.h"

namespace ostraca::query::window {
namespace {

// Works out values as documents are fed, and holds them until they are taken.
class RunningColumn : public Column {
 public:
  explicit RunningColumn(MemoryBudget& memory) : memory_(memory) {}

  bool is_ready() final { return !values_.empty(); }
  Value take() final {
    taken_ = std::move(values_.front());
    values_.pop_front();
    memory_.release(cost(taken_));
    return taken_;
  }

 protected:
  void give(Value value) {
    memory_.charge(cost(value));
    values_.emplace_back(value.is_missing() ? Value::null() : value);
  }

 private:
  static std::size_t cost(Value value) { return sizeof(OwnedValue) + value.bytes().size(); }

  MemoryBudget& memory_;
  std::deque<OwnedValue> values_;
  OwnedValue taken_;
};

enum class Ties : std::uint8_t { kLeaveGaps, kLeaveNoGaps, kCountApart };

class Rank final : public RunningColumn {
 public:
  Rank(MemoryBudget& memory, Ties ties) : RunningColumn(memory), ties_(ties) {}

  void feed(Sample sample) override {
    ++count_;
    if (count_ == 1 || ties_ == Ties::kCountApart || sample.key != key_) {
      rank_ = ties_ == Ties::kLeaveNoGaps ? rank_ + 1 : count_;
      key_ = std::move(sample.key);
    }
    give(Value::narrowest(rank_));
  }

 private:
  Ties ties_;
  std::string key_;
  std::int64_t count_ = 0;
  std::int64_t rank_ = 0;
};

class LastObservation final : public RunningColumn {
 public:
  using RunningColumn::RunningColumn;

  void feed(Sample sample) override {
    if (!sample.value.get().is_nullish()) last_ = std::move(sample.value);
    give(last_);
  }

 private:
  OwnedValue last_;
};

// Computed in decimals, so that a weight such as 0.3 is exact.
class MovingAverage final : public RunningColumn {
 public:
  MovingAverage(const Function& function, MemoryBudget& memory)
      : RunningColumn(memory),
        weight_(function.weight.get().to_decimal()),
        rest_(decimal::subtract(decimal::from_long(1), weight_)) {}

  void feed(Sample sample) override {
    if (const Value value = sample.value; value.is_number()) {
      const Decimal number = value.to_decimal();
      has_decimals_ = has_decimals_ || value.type() == Type::kDecimal;
      average_ = average_ ? decimal::add(decimal::multiply(number, weight_),
                                         decimal::multiply(*average_, rest_))
                          : number;
    }
    if (!average_) return give(Value::null());
    give(has_decimals_ ? Value(*average_) : Value(decimal::to_double(*average_)));
  }

 private:
  Decimal weight_;
  Decimal rest_;
  std::optional<Decimal> average_;
  bool has_decimals_ = false;
};

// A gap's values are known once the number after it has come. The stage charges for its documents.
class LinearFill final : public RunningColumn {
 public:
  using RunningColumn::RunningColumn;

  void feed(Sample sample) override {
    require_point(sample);
    previous_position_ = sample.position;
    if (sample.value.get().is_nullish()) {
      if (known_) return gap_.push_back(std::move(sample.position));
      return give(Value::null());
    }
    for (const OwnedValue& position : gap_) give(interpolate(position, sample));
    gap_.clear();
    give(sample.value);
    known_ = std::move(sample);
  }
  void end_partition() override {
    for (; !gap_.empty(); gap_.pop_back()) give(Value::null());
  }

 private:
  void require_point(const Sample& sample) const {
    const Value position = sample.position;
    if (!sample.value.get().is_nullish() && !sample.value.get().is_number()) {
      fail(ErrorCode::kTypeMismatch, "$linearFill needs numbers or nulls, not {}",
           type_name(sample.value.get().type()));
    }
    if (!position.is_number() && position.type() != Type::kDate) {
      fail(ErrorCode::kTypeMismatch, "$linearFill needs a sortBy of numbers or dates, not {}",
           type_name(position.type()));
    }
    if (equal(position, previous_position_)) {
      fail(ErrorCode{6050106}, "$linearFill needs each sortBy value only once in a partition");
    }
  }

  Value interpolate(Value position, const Sample& next) {
    scratch_.clear();
    const Value rise = difference(next.value, known_->value, scratch_);
    const Value run = difference(next.position, known_->position, scratch_);
    const Value distance = difference(position, known_->position, scratch_);
    const Value climbed = multiply_numbers(quotient(rise, run, scratch_), distance, scratch_);
    return add_numbers(known_->value, climbed, scratch_);
  }

  std::optional<Sample> known_;
  std::vector<OwnedValue> gap_;
  OwnedValue previous_position_;
  Arena scratch_;
};

}  // namespace

std::unique_ptr<Column> make_rank(const Function&, MemoryBudget& memory) {
  return std::make_unique<Rank>(memory, Ties::kLeaveGaps);
}

std::unique_ptr<Column> make_dense_rank(const Function&, MemoryBudget& memory) {
  return std::make_unique<Rank>(memory, Ties::kLeaveNoGaps);
}

std::unique_ptr<Column> make_document_number(const Function&, MemoryBudget& memory) {
  return std::make_unique<Rank>(memory, Ties::kCountApart);
}

std::unique_ptr<Column> make_last_observation(const Function&, MemoryBudget& memory) {
  return std::make_unique<LastObservation>(memory);
}

std::unique_ptr<Column> make_moving_average(const Function& function, MemoryBudget& memory) {
  return std::make_unique<MovingAverage>(function, memory);
}

std::unique_ptr<Column> make_linear_fill(const Function&, MemoryBudget& memory) {
  return std::make_unique<LinearFill>(memory);
}

}  // namespace ostraca::query::window
