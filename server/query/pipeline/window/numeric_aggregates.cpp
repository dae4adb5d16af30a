#include <algorithm>
#include <cmath>
#include <set>
#include <utility>

#include "server/query/expression/quantile_sketch.h"
#include "server/query/pipeline/window/aggregate.h"
#include "server/query/pipeline/window/numbers.h"

namespace ostraca::query::window {
namespace {

constexpr std::size_t kBytesPerTreeNode = 48;

// Takes a sample in with the sign 1, and out with -1.
class Reversible : public Aggregate {
 public:
  void add(const Sample& sample) final { change(sample.value, 1); }
  void remove(const Sample& sample) final { change(sample.value, -1); }

 protected:
  virtual void change(Value value, int sign) = 0;

  static void change_sum(SlidingSum& sum, Value term, int sign) {
    sign > 0 ? sum.add(term) : sum.remove(term);
  }
};

int lost_degrees(Of of) { return of == Of::kSample ? 1 : 0; }

class Summed final : public Reversible {
 public:
  explicit Summed(Total total) : total_(total) {}

  Value result(Samples, Arena& arena) override {
    if (total_ == Total::kSum) return sum_.total(arena);
    return sum_.count() == 0 ? Value::null() : sum_.mean(arena);
  }

 private:
  void change(Value value, int sign) override {
    if (value.is_number()) change_sum(sum_, value, sign);
  }

  Total total_;
  SlidingSum sum_;
};

// Youngs and Cramer's update, which runs backwards as well. A sample loses a degree of freedom.
class Deviation final : public Reversible {
 public:
  explicit Deviation(Of of) : lost_degrees_(lost_degrees(of)) {}

  Value result(Samples, Arena& arena) override {
    if (non_finite_ > 0 || sum_.count() <= lost_degrees_) return Value::null();
    const double squares = squares_.total(arena).to_double();
    if (sum_.count() == 1 || squares < 0) return 0;
    return std::sqrt(squares / static_cast<double>(sum_.count() - lost_degrees_));
  }

 private:
  void change(Value value, int sign) override {
    if (!value.is_number()) return;
    const double number = value.to_double();
    if (!std::isfinite(number)) {
      non_finite_ += sign;
      return;
    }
    if (sign < 0) sum_.remove(number);
    const auto others = static_cast<double>(sum_.count());
    if (others > 0) {
      const double gap = number * others - sum_.total(unused_).to_double();
      squares_.add(sign * gap * gap / (others * (others + 1)));
    }
    if (sign > 0) sum_.add(number);
    if (sum_.count() <= 1) squares_ = {};
  }

  int lost_degrees_;
  SlidingSum sum_;
  Sum squares_;
  std::int64_t non_finite_ = 0;
  Arena unused_;
};

// Welford's update. Pairs with an infinity or a NaN are kept apart, so that they can leave again.
class Covariance final : public Reversible {
 public:
  explicit Covariance(Of of) : lost_degrees_(lost_degrees(of)) {}

  Value result(Samples, Arena& arena) override {
    if (xs_.count() <= lost_degrees_) return Value::null();
    if (xs_.count() == 1) return 0.0;
    if (non_finite_.count() > 0) return non_finite_.total(arena);
    const auto degrees = static_cast<double>(xs_.count() - lost_degrees_);
    return quotient(products_.total(arena), degrees, arena);
  }

 private:
  void change(Value pair, int sign) override {
    if (!pair.is_array() || pair.as_document().count() != 2) return;
    auto element = pair.as_document().begin();
    const Value x = element->value;
    const Value y = (++element)->value;
    if (!x.is_number() || !y.is_number()) return;
    if (!is_finite(x)) change_sum(non_finite_, x.to_double(), sign);
    if (!is_finite(y)) change_sum(non_finite_, y.to_double(), sign);
    if (!is_finite(x) || !is_finite(y)) return;
    scratch_.clear();
    // The pair's share is its x against the mean without it, times its y against the mean with it.
    if (sign > 0) ys_.add(y);
    if (sign < 0) xs_.remove(x);
    if (xs_.count() > 0) {
      const Value share = multiply_numbers(gap(x, xs_), gap(y, ys_), scratch_);
      products_.add(sign > 0 ? share : multiply_numbers(share, -1, scratch_));
    }
    if (sign > 0) xs_.add(x);
    if (sign < 0) ys_.remove(y);
    if (xs_.count() <= 1) products_ = {};
  }

  Value gap(Value number, const SlidingSum& sum) {
    return subtract_numbers(number, sum.mean(scratch_), scratch_);
  }

  int lost_degrees_;
  SlidingSum xs_;
  SlidingSum ys_;
  SlidingSum products_;
  SlidingSum non_finite_;
  Arena scratch_;
};

class Derivative final : public Aggregate {
 public:
  explicit Derivative(const Function& function) : unit_millis_(function.unit_millis) {}

  bool reads_window() const override { return true; }

  Value result(Samples window, Arena& arena) override {
    if (window.empty()) return Value::null();
    require_point(window.front());
    require_point(window.back());
    const Value rise = difference(window.back().value, window.front().value, arena);
    const Value run = difference(window.back().position, window.front().position, arena);
    if (equal(run, 0)) return Value::null();
    const Value slope = quotient(rise, run, arena);
    return unit_millis_ == 0 ? slope : multiply_numbers(slope, unit_millis_, arena);
  }

 private:
  void require_point(const Sample& sample) const {
    const Value position = sample.position;
    const bool is_date = position.type() == Type::kDate;
    if (unit_millis_ != 0) {
      if (!is_date) fail(ErrorCode{5624900}, "$derivative with a unit needs a sortBy of dates");
    } else if (!position.is_number()) {
      fail(ErrorCode{is_date ? 5624901 : 5624902},
           "$derivative without a unit needs a sortBy of numbers");
    }
    if (sample.value.get().is_nullish()) {
      fail(ErrorCode{5624903}, "The input of $derivative must not be null or missing");
    }
  }

  std::int64_t unit_millis_;
};

// The trapezoid rule.
class Integral final : public Aggregate {
 public:
  explicit Integral(const Function& function)
      : unit_millis_(function.unit_millis), slides_(!function.bounds.only_grows()) {}

  void add(const Sample& sample) override {
    require_point(sample);
    if (last_) {
      scratch_.clear();
      const Value heights = add_numbers(last_->value, sample.value, scratch_);
      const Value width = difference(sample.position, last_->position, scratch_);
      const Value area = quotient(multiply_numbers(heights, width, scratch_), 2, scratch_);
      total_.add(area);
      if (slides_) areas_.emplace_back(area);
    }
    last_ = sample;
  }
  void remove(const Sample&) override {
    if (areas_.empty()) return last_.reset();
    total_.remove(areas_.front());
    areas_.pop_front();
  }
  Value result(Samples, Arena& arena) override {
    if (!last_) return Value::null();
    const Value total = total_.total(arena);
    return unit_millis_ == 0 ? total : quotient(total, unit_millis_, arena);
  }

 private:
  void require_point(const Sample& sample) const {
    const bool is_date = sample.position.get().type() == Type::kDate;
    if (!sample.value.get().is_number() || !(is_date || sample.position.get().is_number())) {
      fail(ErrorCode{5423900},
           "$integral needs numbers as input, and a sortBy of numbers or dates");
    }
    if (is_date != (unit_millis_ != 0)) {
      fail(ErrorCode{is_date ? 5423902 : 5423901},
           "$integral takes a unit exactly when its sortBy holds dates");
    }
  }

  std::int64_t unit_millis_;
  bool slides_;
  std::optional<Sample> last_;
  std::deque<OwnedValue> areas_;
  SlidingSum total_;
  Arena scratch_;
};

// Keeps the numbers in order, with a marker for each fraction that steps aside as they come and go.
class Percentiles final : public Reversible {
 public:
  Percentiles(const Function& function, MemoryBudget& memory, Shape shape)
      : memory_(memory), shape_(shape) {
    for (const double fraction : function.fractions) {
      markers_.push_back({fraction, entries_.end()});
    }
  }

  Value result(Samples, Arena& arena) override {
    if (shape_ == Shape::kOne) return read(markers_.front());
    Builder values;
    for (Marker& marker : markers_) values.push(read(marker));
    return arena.copy(Value::array(values.finish_view()));
  }

 private:
  using Entry = std::pair<double, std::int64_t>;  // With its place in the order of arrival.

  struct Marker {
    double fraction;
    std::set<Entry>::const_iterator at;
    std::int64_t rank = 0;  // The number of entries before `at`.
  };

  void change(Value value, int sign) override {
    if (!value.is_number() || value.is_nan()) return;
    const Entry entry(value.to_double(), sign > 0 ? added_++ : removed_++);
    for (Marker& marker : markers_) {
      if (marker.at == entries_.end() || entry < *marker.at) {
        marker.rank += sign;
      } else if (entry == *marker.at) {
        ++marker.at;
      }
    }
    if (sign > 0) {
      memory_.charge(kBytesPerTreeNode);
      entries_.insert(entry);
    } else {
      memory_.release(kBytesPerTreeNode);
      entries_.erase(entry);
    }
  }

  Value read(Marker& marker) const {
    if (entries_.empty()) return Value::null();
    const std::int64_t rank = quantile_rank(marker.fraction, std::ssize(entries_));
    std::advance(marker.at, rank - std::exchange(marker.rank, rank));
    return marker.at->first;
  }

  MemoryBudget& memory_;
  Shape shape_;
  std::set<Entry> entries_;
  std::vector<Marker> markers_;
  std::int64_t added_ = 0;
  std::int64_t removed_ = 0;
};

}  // namespace

std::unique_ptr<Aggregate> make_total(const Function&, MemoryBudget&, Total total) {
  return std::make_unique<Summed>(total);
}

std::unique_ptr<Aggregate> make_deviation(const Function&, MemoryBudget&, Of of) {
  return std::make_unique<Deviation>(of);
}

std::unique_ptr<Aggregate> make_covariance(const Function&, MemoryBudget&, Of of) {
  return std::make_unique<Covariance>(of);
}

std::unique_ptr<Aggregate> make_derivative(const Function& function, MemoryBudget&) {
  return std::make_unique<Derivative>(function);
}

std::unique_ptr<Aggregate> make_integral(const Function& function, MemoryBudget&) {
  return std::make_unique<Integral>(function);
}

std::unique_ptr<Aggregate> make_percentiles(const Function& function, MemoryBudget& memory,
                                            Shape shape) {
  return std::make_unique<Percentiles>(function, memory, shape);
}

}  // namespace ostraca::query::window
