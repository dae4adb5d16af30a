#pragma once

#include <s2/s2cap.h>
#include <s2/s2polygon.h>
#include <s2/s2polyline.h>

#include <memory>
#include <optional>
#include <string_view>
#include <vector>

#include "proto/function_ref.h"
#include "server/query/geo/plane.h"

// Shapes on the sphere. Only this folder includes it, since S2's headers are slow to compile.
// The distribution builds S2 with its assertions, so nothing unchecked may reach it.
namespace ostraca::query::geo {

// Any GeoJSON object, as the union of its parts.
struct Geometry {
  std::vector<S2Point> points;
  std::vector<std::unique_ptr<S2Polyline>> lines;
  std::vector<std::unique_ptr<S2Polygon>> polygons;
};

S2Point to_sphere(Pair pair);  // Throws Error(BadValue) unless it is a longitude and a latitude.

// Only a query may have a polygon whose inside is told by its winding.
enum class BigPolygons : std::uint8_t { kRefused, kAllowed };

// Throws Error(BadValue).
Geometry parse_geojson(DocumentView object, BigPolygons big_polygons);
Pair parse_geojson_point(DocumentView object);  // Whatever its "type" says.

// What a field of a document holds: a pair or a GeoJSON object.
std::optional<Pair> read_stored_point(Value value);  // Empty for any other shape too.
Geometry parse_stored(Value value);                  // Throws Error(BadValue).
std::optional<Geometry> read_stored(Value value);

// A point counts as the smallest S2 cell around it, which is about a centimetre wide, so that one
// given on a boundary is found there in spite of rounding. Each part of one geometry is tried on
// each of the other, and `tick` is called for each such round.
bool contains(const Geometry& area, const Geometry& other, FunctionRef<void()> tick);
bool contains(const S2Cap& cap, const Geometry& other);
bool intersects(const Geometry& one, const Geometry& other, FunctionRef<void()> tick);
bool intersects(const S2Cap& cap, const Geometry& other);
double radians_between(const S2Point& point, const Geometry& other);  // Zero inside a polygon.

}  // namespace ostraca::query::geo
