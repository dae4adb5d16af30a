#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <vector>

#include "server/query/geo/plane.h"

// How an index divides space: a tree in which each cell has four children, 30 levels deep.
namespace ostraca::query::geo {

// Numbered as S2 does: the path from the root, then a one, then zeros. The numbers of all that
// lies within a cell are therefore one range, with its own in the middle.
struct Cell {
  std::uint64_t id = 0;

  std::uint64_t lowest_bit() const { return id & -id; }
  bool is_leaf() const { return (id & 1) != 0; }
  std::uint64_t first() const { return id - (lowest_bit() - 1); }
  std::uint64_t last() const { return id + (lowest_bit() - 1); }
  std::array<Cell, 4> children() const {
    const std::uint64_t step = lowest_bit() / 4;
    return {{{id - 3 * step}, {id - step}, {id + step}, {id + 3 * step}}};
  }
};

struct CellRange {
  std::uint64_t first = 0;
  std::uint64_t last = 0;
};

// The cells of a 2d index: a square, cut in Z order.
struct Square {
  static constexpr Cell kRoot{std::uint64_t{1} << 60};

  double min = -180;
  double max = 180;

  bool contains(Pair point) const { return Box{{min, min}, {max, max}}.contains(point); }
  Cell leaf_of(Pair point) const;  // Of a point that it contains.
  Box box_of(Cell cell) const;     // A little too large rather than too small.
  // Adds a few ranges that hold the leaf of every point of the box.
  void cover(const Box& box, std::vector<CellRange>& ranges) const;
};

// The cells of a 2dsphere index are S2's.
std::span<const Cell> faces_of_sphere();
// Adds cells that together cover a stored shape. Throws Error(BadValue) if it is none.
void cover_stored(Value shape, std::vector<Cell>& cells);
// Whether some $geoWithin or $geoIntersects matches it.
bool is_place(Value stored);

}  // namespace ostraca::query::geo
