#pragma once

#include <cstdint>
#include <memory>

#include "proto/arena.h"

namespace ostraca::query {

// The total of many numbers, which is exact until it is asked for and then rounded. So its value
// and its type depend only on the terms that are in it: not on their order, on how they were
// divided among threads and shards, or on those that have been removed. The type is the widest of
// theirs.
class Sum {
 public:
  Sum();
  Sum(const Sum& other);
  Sum(Sum&& other) noexcept;
  Sum& operator=(Sum other) noexcept;
  ~Sum();

  void add(Value number) {
    if (number.type() == Type::kInt) {
      integers_ += number.as_long();
    } else {
      change(number, 1);
    }
  }
  void add_ints(std::int64_t total) { integers_ += total; }  // As the ints themselves would be.
  // The term may be in another sum, if that is added to this one before the total is asked for.
  void remove(Value number) { change(number, -1); }
  bool empty() const;  // Adding it to another would change nothing.

  Value total(Arena& arena) const;
  Value mean(std::int64_t count, Arena& arena) const;  // A double or a decimal.

  // Carry a sum to another node or to disk with nothing lost.
  void encode(Buffer& out) const;
  void add_encoded(ByteReader& encoded);
  void save(Builder& out) const;
  void add_saved(DocumentView saved);

 private:
  struct Rare;

  void change(Value number, int sign);
  void add_double(double number);
  Rare& rare();
  bool has_decimals() const;
  double round_doubles() const;
  double to_double() const;
  Decimal to_decimal() const;

  __int128 integers_ = 0;
  // The finite doubles add up to these two and what is in `rare_`.
  double high_ = 0;
  double low_ = 0;
  // How many terms have these types.
  std::int64_t longs_ = 0;
  std::int64_t doubles_ = 0;
  std::unique_ptr<Rare> rare_;
};

}  // namespace ostraca::query
