#include "server/query/geo/near.h"

#include <s2/s2cell.h>
#include <s2/s2latlng_rect.h>

#include <algorithm>
#include <cmath>

#include "proto/error.h"
#include "server/query/geo/geometry.h"
#include "server/query/metadata.h"

namespace ostraca::query::geo {
namespace {

using Unit = Near::Unit;

constexpr double kEarthRadiusMetres = 6378100;  // MongoDB's.
// S2 measures to a cell by chords, which lose precision near the opposite point.
constexpr double kSlackMetres = 1e-3;
constexpr double kFarSlackMetres = 1;
constexpr double kFlatSlack = 1e-12;

struct Limit {
  std::string_view name;
  double DistanceRange::* end;
  int code_if_not_number;  // These two are for the legacy form.
  int code_if_negative;
};

constexpr Limit kLimits[] = {{"$minDistance", &DistanceRange::least, 16893, 16894},
                             {"$maxDistance", &DistanceRange::most, 16895, 16896}};

const Limit* find_limit(std::string_view name) {
  const auto* limit = std::ranges::find(kLimits, name, &Limit::name);
  return limit == std::end(kLimits) ? nullptr : limit;
}

// [x, y], [x, y, most] or a bare GeoJSON point. False for anything else.
bool read_center(DocumentView point, Near& near) {
  if (point["coordinates"].is_array() || point["coordinates"].is_document()) {
    const Value type = point["type"];
    if (!type.is_missing() && !type.identical("Point")) return false;
    near.center = parse_geojson_point(point);
    near.unit = Unit::kMetres;
    return true;
  }
  const std::optional<Pair> pair = read_pair(point, Extras::kIgnored);
  if (!pair || point.count() > 3) return false;
  near.center = *pair;
  const Value most = (++ ++point.begin())->value;
  if (most.is_missing()) return true;
  if (!most.is_number()) return false;
  near.range.most = most.to_double();
  if (!(near.range.most >= 0)) fail(ErrorCode{18522}, "The distance must not be negative");
  return true;
}

void read_legacy_limits(DocumentView operators, Near& near) {
  for (auto field = ++operators.begin(); field != operators.end(); ++field) {
    const auto [name, value] = *field;
    if (name == "$uniqueDocs") continue;
    const Limit* limit = find_limit(name);
    if (limit == nullptr) fail(ErrorCode{34413}, "{} cannot accompany a near search", name);
    if (!value.is_number()) fail(ErrorCode{limit->code_if_not_number}, "{} takes a number", name);
    near.range.*limit->end = value.to_double();
    if (!(value.to_double() >= 0)) {
      fail(ErrorCode{limit->code_if_negative}, "{} must not be negative", name);
    }
  }
}

void read_modern_form(DocumentView operand, Near& near) {
  const Value geometry = operand["$geometry"];
  if (!geometry.is_document() || !read_center(geometry.as_document(), near) ||
      near.unit != Unit::kMetres) {
    fail(ErrorCode::kBadValue, "A near search needs a pair, or a $geometry that is a Point");
  }
  for (const auto& [name, value] : operand) {
    if (name == "$geometry") continue;
    const Limit* limit = find_limit(name);
    if (limit == nullptr) fail(ErrorCode::kBadValue, "A near search has no option {}", name);
    if (!value.is_number() || !std::isfinite(value.to_double()) || value.to_double() < 0) {
      fail(ErrorCode::kBadValue, "{} takes a finite number that is not negative", name);
    }
    near.range.*limit->end = value.to_double();
  }
}

Near finished(Near near, bool spherical) {
  if (!spherical || near.unit == Unit::kMetres) return near;
  to_sphere(near.center);
  near.unit = Unit::kRadians;
  near.range = {near.range.least * kEarthRadiusMetres, near.range.most * kEarthRadiusMetres};
  return near;
}

std::optional<double> distance_to(const Near& near, Value stored) {
  if (near.unit == Unit::kFlat) {
    const std::optional<Pair> point = read_stored_point(stored);
    return point ? std::optional(distance(near.center, *point)) : std::nullopt;
  }
  const std::optional<Geometry> geometry = read_stored(stored);
  if (!geometry) return std::nullopt;
  return radians_between(to_sphere(near.center), *geometry) * kEarthRadiusMetres;
}

double metres_at_least(S1Angle angle) {
  const double slack = angle.radians() > 3 ? kFarSlackMetres : kSlackMetres;
  return angle.radians() * kEarthRadiusMetres - slack;
}

}  // namespace

Near Near::parse(DocumentView operators) {
  const auto [name, operand] = operators.front();
  if (!operand.is_document() && !operand.is_array()) {
    fail(ErrorCode::kBadValue, "{} takes an array or an object", name);
  }
  Near near;
  const bool is_legacy = read_center(operand.as_document(), near);
  if (!is_legacy) {
    for (auto other = ++operators.begin(); other != operators.end(); ++other) {
      const bool known = find_limit(other->name) != nullptr || other->name.starts_with("$near");
      fail(known ? ErrorCode::kBadValue : ErrorCode{34413}, "{} cannot accompany {} with $geometry",
           other->name, name);
    }
    read_modern_form(operand.as_document(), near);
  }
  read_legacy_limits(operators, near);
  return finished(near, name == "$nearSphere");
}

Near Near::of_stage(DocumentView point, bool spherical, DistanceRange range) {
  Near near{.is_stage = true};
  if (!read_center(point, near)) read_modern_form(point, near);
  near.range = {std::max(near.range.least, range.least), std::min(near.range.most, range.most)};
  return finished(near, spherical);
}

Document Near::metadata_of(const Place& place) const {
  const double per_unit = unit == Unit::kRadians ? kEarthRadiusMetres : 1;
  return {{name_of(Meta::kGeoNearDistance), place.distance / per_unit},
          {name_of(Meta::kGeoNearPoint), place.shape}};
}

std::optional<Place> Near::nearest(DocumentView document, const FieldPath& path) const {
  std::optional<Place> best;
  const auto consider = [&](Value shape) {
    const std::optional<double> distance = distance_to(*this, shape);
    if (distance && (!best || *distance < best->distance)) best = {*distance, shape};
    return distance.has_value();
  };
  path.any_value(document, LeafArray::kWhole, [&](Value value, int) {
    if (consider(value) || !(value.is_array() || value.is_document())) return false;
    for (const Element& member : value.as_document()) consider(member.value);
    return false;
  });
  return best && in_range(best->distance) ? best : std::nullopt;
}

DistanceRange Near::distances_to(Cell cell, const std::optional<Square>& square) const {
  if (!square) {
    const S2Cell shape{S2CellId(cell.id)};
    const S2Point from = to_sphere(center);
    return {metres_at_least(shape.GetDistance(from).ToAngle()),
            shape.GetMaxDistance(from).radians() * kEarthRadiusMetres + kFarSlackMetres};
  }
  const Box box = square->box_of(cell);
  if (unit == Unit::kFlat) {
    return {distance(center, box.nearest_to(center)) * (1 - kFlatSlack),
            distance(center, box.farthest_from(center)) * (1 + kFlatSlack)};
  }
  const auto on_earth = [](Pair corner) {
    const Pair clamped = Box{{-180, -90}, {180, 90}}.nearest_to(corner);
    return S2LatLng::FromDegrees(clamped.y, clamped.x);
  };
  const S2LatLngRect rectangle(on_earth(box.low), on_earth(box.high));
  return {.least = metres_at_least(rectangle.GetDistance(on_earth(center)))};
}

}  // namespace ostraca::query::geo
