#pragma once

#include <optional>
#include <variant>
#include <vector>

#include "proto/document.h"

// Legacy coordinate pairs, and the shapes that are drawn among them on a plane.
namespace ostraca::query::geo {

struct Pair {
  double x = 0;
  double y = 0;

  bool is_on_earth() const { return x >= -180 && x <= 180 && y >= -90 && y <= 90; }
};

double distance(Pair from, Pair to);

enum class Extras : std::uint8_t { kRefused, kIgnored };

// The first two members of an array or a document, if they are finite numbers.
std::optional<Pair> read_pair(Value value, Extras extras);
Pair require_pair(Value value, Extras extras);  // Throws Error(BadValue) instead.

// Each shape includes its boundary, except, as in MongoDB, for slanted edges on a polygon's left.
struct Box {
  Pair low;
  Pair high;

  bool contains(Pair point) const;
  bool contains(const Box& other) const { return contains(other.low) && contains(other.high); }
  bool intersects(const Box& other) const;
  Pair nearest_to(Pair point) const;
  Pair farthest_from(Pair point) const;
  Box bounds() const { return *this; }
};

struct Circle {
  Pair center;
  double radius = 0;

  bool contains(Pair point) const { return distance(center, point) <= radius; }
  Box bounds() const;
};

struct FlatPolygon {
  std::vector<Pair> vertices;

  bool contains(Pair point) const;
  Box bounds() const;
};

using FlatShape = std::variant<Box, Circle, FlatPolygon>;

// The operands of $box, $center and $polygon. Each throws Error(BadValue).
Box parse_box(DocumentView corners);
Circle parse_circle(DocumentView center_and_radius);
FlatPolygon parse_flat_polygon(DocumentView vertices);

}  // namespace ostraca::query::geo
