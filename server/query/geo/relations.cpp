#include <s2/mutable_s2shape_index.h>
#include <s2/s2cell.h>
#include <s2/s2closest_edge_query.h>

#include <algorithm>
#include <limits>

#include "server/query/geo/geometry.h"

namespace ostraca::query::geo {
namespace {

using Line = std::unique_ptr<S2Polyline>;
using Polygon = std::unique_ptr<S2Polygon>;

// How far a line may stray from a polygon and still lie in it: under a millimetre.
constexpr double kLineToleranceRadians = 1e-10;

template <class Test>
bool any_part(const Geometry& geometry, const Test& test) {
  return std::ranges::any_of(geometry.points, test) || std::ranges::any_of(geometry.lines, test) ||
         std::ranges::any_of(geometry.polygons, test);
}

template <class Test>
bool every_part(const Geometry& geometry, const Test& test) {
  return !any_part(geometry, [&](const auto& part) { return !test(part); });
}

double radians(const S2Point& from, const S2Point& point) { return from.Angle(point); }
double radians(const S2Point& from, const Line& line) {
  int next_vertex = 0;
  return from.Angle(line->Project(from, &next_vertex));
}
double radians(const S2Point& from, const Polygon& polygon) {
  return from.Angle(polygon->Project(from));
}

// S2Polygon::Intersects() does not count touching, and that of a polyline tries every pair of
// edges.
bool touches(const S2ShapeIndex& shapes, const S2Polyline& line) {
  S2ClosestEdgeQuery query(&shapes);
  for (int end = 1; end < line.num_vertices(); ++end) {
    S2ClosestEdgeQuery::EdgeTarget edge(line.vertex(end - 1), line.vertex(end));
    if (query.IsConservativeDistanceLessOrEqual(&edge, S1ChordAngle::Zero())) return true;
  }
  return false;
}

bool meet(const S2Point& one, const S2Point& other) { return S2CellId(one) == S2CellId(other); }
bool meet(const Line& line, const S2Point& point) { return line->MayIntersect(S2Cell(point)); }
bool meet(const Line& one, const Line& other) {
  MutableS2ShapeIndex index;
  index.Add(std::make_unique<S2Polyline::Shape>(other.get()));
  return touches(index, *one);
}
bool meet(const Polygon& polygon, const S2Point& point) {
  return polygon->MayIntersect(S2Cell(point));
}
bool meet(const Polygon& polygon, const Line& line) { return touches(polygon->index(), *line); }
bool meet(const Polygon& one, const Polygon& other) { return one->Intersects(*other); }
bool meet(const S2Point& point, const Line& line) { return meet(line, point); }
bool meet(const S2Point& point, const Polygon& polygon) { return meet(polygon, point); }
bool meet(const Line& line, const Polygon& polygon) { return meet(polygon, line); }

bool holds(const Polygon& area, const S2Point& point) { return meet(area, point); }
bool holds(const Polygon& area, const Line& line) {
  // A line shorter than the tolerance would vanish, and so lie in anything.
  return meet(area, line->vertex(0)) &&
         area->ApproxContains(*line, S1Angle::Radians(kLineToleranceRadians));
}
bool holds(const Polygon& area, const Polygon& other) { return area->Contains(*other); }

bool holds(const S2Cap& cap, const S2Point& point) {
  return cap.Contains(point) || cap.MayIntersect(S2Cell(point));
}
// What is outside a cap is the cap around the opposite point.
bool holds(const S2Cap& cap, const auto& shape) {
  return cap.is_full() || radians(-cap.center(), shape) >= M_PI - cap.GetRadius().radians();
}

}  // namespace

bool contains(const Geometry& area, const Geometry& other, FunctionRef<void()> tick) {
  return every_part(other, [&](const auto& part) {
    tick();
    return std::ranges::any_of(area.polygons,
                               [&](const Polygon& polygon) { return holds(polygon, part); });
  });
}

bool contains(const S2Cap& cap, const Geometry& other) {
  return every_part(other, [&](const auto& part) { return holds(cap, part); });
}

bool intersects(const Geometry& one, const Geometry& other, FunctionRef<void()> tick) {
  return any_part(one, [&](const auto& left) {
    tick();
    return any_part(other, [&](const auto& right) { return meet(left, right); });
  });
}

bool intersects(const S2Cap& cap, const Geometry& other) {
  return radians_between(cap.center(), other) <= cap.GetRadius().radians();
}

double radians_between(const S2Point& point, const Geometry& other) {
  double least = std::numeric_limits<double>::infinity();
  any_part(other, [&](const auto& part) {
    least = std::min(least, radians(point, part));
    return least == 0;
  });
  return least;
}

}  // namespace ostraca::query::geo
