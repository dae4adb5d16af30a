#pragma once

#include <cstdint>
#include <random>
#include <span>
#include <string>

#include "proto/document.h"

namespace ostraca::test {

// Draws documents, and pipelines on them that can be materialized. Documents have:
//   u   a unique number, also in _id      s   a small number that never changes, for shard keys
//   t   a date in the future              m   a series' meta value
//   k   a key of many types and spellings x   any number, or no number
//   g   a small int                       y   one of a few equal values of different types
//   d   a divisor, now and then zero      list   an array, or not
// The outputs whose names start with "sum" are sums and averages.
class ViewDice {
 public:
  // With `allows_ties`, a sortBy may leave the order of documents open.
  ViewDice(std::uint64_t seed, bool allows_ties) : random_(seed), allows_ties_(allows_ties) {}

  int below(int limit) { return static_cast<int>(random_() % static_cast<unsigned>(limit)); }

  Document document();
  Document some_documents();  // A filter.
  Document update();
  Array pipeline();
  Document some_groups();  // A filter.

 private:
  std::string pick(std::span<const std::string_view> choices);
  std::string number();
  std::string field(std::string_view name);  // JSON for its value, or empty to leave it out.
  std::string output(int position);

  std::mt19937_64 random_;
  bool allows_ties_;
  int documents_ = 0;
};

}  // namespace ostraca::test
