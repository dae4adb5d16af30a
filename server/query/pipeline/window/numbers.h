#pragma once

#include <cstdint>
#include <optional>

#include "server/query/arithmetic.h"
#include "server/query/sum.h"

namespace ostraca::query::window {

std::optional<std::int32_t> to_exact_int(Value number);
bool is_finite(Value number);

// A decimal if either is one, and else a double.
Value quotient(Value dividend, Value divisor, Arena& arena);
// Of two numbers, or of two dates in milliseconds. Throws Error(TypeMismatch) for other pairs.
Value difference(Value to, Value from, Arena& arena);

// A sum from which terms can be taken out again. An infinity, a NaN or a wider type shows in the
// total only while such a term is in it.
class SlidingSum {
 public:
  void add(Value number) { change(number, 1); }
  void remove(Value number) { change(number, -1); }

  std::int64_t count() const { return count_; }
  Value total(Arena& arena) const;
  Value mean(Arena& arena) const { return quotient(total(arena), count_, arena); }

 private:
  void change(Value number, int sign);

  Sum others_;  // All but the finite decimals.
  Sum decimals_;
  std::int64_t decimal_count_ = 0;
  std::int64_t count_ = 0;
};

}  // namespace ostraca::query::window
