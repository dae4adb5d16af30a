#pragma once

#include <algorithm>
#include <numeric>
#include <vector>

namespace ostraca::query {

// Sorts by `order`, which returns what compares with 0, and keeps equal items as they were.
// std::stable_sort does not compile without warnings with clang 19 and libstdc++ 12.
template <class Item, class Order>
void stable_sort_by(std::vector<Item>& items, const Order& order) {
  const auto less = [&order](const Item& left, const Item& right) {
    return order(left, right) < 0;
  };
  if (std::is_sorted(items.begin(), items.end(), less)) return;
  std::vector<std::size_t> places(items.size());
  std::iota(places.begin(), places.end(), std::size_t{0});
  std::sort(places.begin(), places.end(), [&](std::size_t left, std::size_t right) {
    const auto result = order(items[left], items[right]);
    return result == 0 ? left < right : result < 0;
  });
  std::vector<Item> sorted;
  sorted.reserve(items.size());
  for (const std::size_t place : places) sorted.push_back(std::move(items[place]));
  items = std::move(sorted);
}

}  // namespace ostraca::query
