#include "server/query/geo/cells.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <deque>

namespace ostraca::query::geo {
namespace {

constexpr int kLevels = 30;
constexpr std::uint64_t kLeavesAcross = std::uint64_t{1} << kLevels;
constexpr std::size_t kCellsPerBox = 32;

constexpr Cell face(std::uint64_t number) { return {(2 * number + 1) << 2 * kLevels}; }
constexpr Cell kFaces[] = {face(0), face(1), face(2), face(3), face(4), face(5)};

// Moves bit i to bit 2i, and back.
std::uint64_t spread(std::uint64_t bits) {
  std::uint64_t result = 0;
  for (int bit = 0; bit < kLevels; ++bit) result |= (bits >> bit & 1) << 2 * bit;
  return result;
}

std::uint64_t gather(std::uint64_t bits) {
  std::uint64_t result = 0;
  for (int bit = 0; bit < kLevels; ++bit) result |= (bits >> 2 * bit & 1) << bit;
  return result;
}

}  // namespace

Cell Square::leaf_of(Pair point) const {
  const auto column = [this](double coordinate) {
    const double scaled = (coordinate - min) / (max - min) * kLeavesAcross;
    return spread(std::min(static_cast<std::uint64_t>(scaled), kLeavesAcross - 1));
  };
  return {column(point.x) << 2 | column(point.y) << 1 | 1};
}

Box Square::box_of(Cell cell) const {
  const double leaf = (max - min) / kLeavesAcross;
  const double width = std::ldexp(leaf, std::countr_zero(cell.id) / 2);
  const double margin = 1e-14 * std::max(std::abs(min), std::abs(max));
  const double x = min + leaf * static_cast<double>(gather(cell.first() >> 2));
  const double y = min + leaf * static_cast<double>(gather(cell.first() >> 1));
  return {{x - margin, y - margin}, {x + width + margin, y + width + margin}};
}

void Square::cover(const Box& box, std::vector<CellRange>& ranges) const {
  const std::size_t most = ranges.size() + kCellsPerBox;
  // The largest cells are divided first.
  for (std::deque<Cell> open{kRoot}; !open.empty(); open.pop_front()) {
    const Cell cell = open.front();
    if (cell.is_leaf() || ranges.size() + open.size() >= most || box.contains(box_of(cell))) {
      ranges.push_back({cell.first(), cell.last()});
      continue;
    }
    for (const Cell child : cell.children()) {
      if (box.intersects(box_of(child))) open.push_back(child);
    }
  }
}

std::span<const Cell> faces_of_sphere() { return kFaces; }

}  // namespace ostraca::query::geo
