#pragma once

#include <limits>
#include <optional>

#include "server/query/field_path.h"
#include "server/query/geo/cells.h"

namespace ostraca::query::geo {

struct Place {
  double distance = 0;
  Value shape;  // As the document has it.
};

struct DistanceRange {
  double least = 0;
  double most = std::numeric_limits<double>::infinity();
};

// A $near, a $nearSphere or the search of a $geoNear. Distances on the sphere are metres, whatever
// the client's unit.
struct Near {
  enum class Unit : std::uint8_t { kFlat, kRadians, kMetres };

  Pair center;
  Unit unit = Unit::kFlat;
  DistanceRange range;
  bool is_stage = false;  // Then an empty path asks for the collection's only geospatial index.

  // All the operators of one field, of which the first is this. Throws MongoDB's errors.
  static Near parse(DocumentView operators);
  // The options of $geoNear, with the range in the client's unit.
  static Near of_stage(DocumentView point, bool spherical, DistanceRange range);

  bool in_range(double distance) const { return distance >= range.least && distance <= range.most; }
  // Empty if the document has no place at the path, or if its nearest is out of range.
  std::optional<Place> nearest(DocumentView document, const FieldPath& path) const;
  Document metadata_of(const Place& place) const;  // With the distance in the client's unit.
  // Encloses the distances to all points of a cell of the square, or without one, of the sphere.
  DistanceRange distances_to(Cell cell, const std::optional<Square>& square) const;
};

}  // namespace ostraca::query::geo
