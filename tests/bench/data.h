#pragma once

#include <array>

#include "tests/bench/bench.h"

// The benchmark's documents. Each follows from its number, so a row can work out the right answer.
namespace ostraca::test {

class Dice {
 public:
  explicit Dice(std::uint64_t seed) : state_(mix(seed)) {}

  int below(std::size_t limit) { return static_cast<int>(mix(++state_) % limit); }
  std::string_view pick(std::span<const std::string_view> choices) {
    return choices[below(choices.size())];
  }
  Date date();
  std::string words(int count);

 private:
  std::uint64_t state_;
};

// About 1 KB in 17 fields. Cheap enough for a timed loop: most of it is copied from prebuilt ones.
Document make_customer(Value id, std::int64_t score);
// The scores of `count` customers are 0 to count - 1, shuffled.
std::int64_t score_of(std::int64_t id, std::int64_t count);
Document stored_customer(std::int64_t id, std::int64_t count);
// Each picks one of `count` stored customers at random, and checks the answer.
void read_customer(Worker& worker, std::int64_t count);
void update_customer(Worker& worker, std::int64_t count);

inline constexpr int kStores = 500;
inline constexpr int kProducts = 2000;

// About 300 bytes in 10 fields.
struct Order {
  struct Item {
    int product = 0;
    int quantity = 0;
    int cents = 0;
  };

  explicit Order(std::int64_t number);
  Document document() const;

  std::int64_t id;
  std::int64_t customer;  // One of kCustomers at full scale.
  int store;
  std::string_view status;
  std::array<Item, 3> items;
  int cents = 0;
};
Document stored_order(std::int64_t id, std::int64_t count);

// A time series: reading `number` is that of sensor number % 200 at second number / 200.
Document reading(std::int64_t number, std::int64_t count = 0);
void create_series(Bench& bench, const std::string& name);

inline constexpr Dataset kCustomers{"customers", 100'000, stored_customer};
inline constexpr Dataset kOrders{"orders", 500'000, stored_order};

}  // namespace ostraca::test
