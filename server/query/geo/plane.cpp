#include "server/query/geo/plane.h"

#include <algorithm>
#include <cmath>

#include "proto/error.h"

namespace ostraca::query::geo {
namespace {

Box box_between(Pair one, Pair other) {
  return {{std::min(one.x, other.x), std::min(one.y, other.y)},
          {std::max(one.x, other.x), std::max(one.y, other.y)}};
}

}  // namespace

double distance(Pair from, Pair to) {
  const double across = std::abs(from.x - to.x);
  const double along = std::abs(from.y - to.y);
  // Squaring would round a distance that is exact.
  if (across == 0 || along == 0) return across + along;
  return std::sqrt(across * across + along * along);
}

std::optional<Pair> read_pair(Value value, Extras extras) {
  if (!value.is_array() && !value.is_document()) return std::nullopt;
  DocumentView::Iterator member = value.as_document().begin();
  const Value x = member->value;
  const Value y = (++member)->value;
  if (!x.is_number() || !y.is_number()) return std::nullopt;
  if (extras == Extras::kRefused && ++member != std::default_sentinel) return std::nullopt;
  const Pair pair{x.to_double(), y.to_double()};
  return std::isfinite(pair.x) && std::isfinite(pair.y) ? std::optional(pair) : std::nullopt;
}

Pair require_pair(Value value, Extras extras) {
  const std::optional<Pair> pair = read_pair(value, extras);
  if (!pair) fail(ErrorCode::kBadValue, "A point must be an array or object of two finite numbers");
  return *pair;
}

bool Box::contains(Pair point) const {
  return point.x >= low.x && point.x <= high.x && point.y >= low.y && point.y <= high.y;
}

bool Box::intersects(const Box& other) const {
  return other.low.x <= high.x && other.high.x >= low.x && other.low.y <= high.y &&
         other.high.y >= low.y;
}

Pair Box::nearest_to(Pair point) const {
  return {std::clamp(point.x, low.x, high.x), std::clamp(point.y, low.y, high.y)};
}

Pair Box::farthest_from(Pair point) const {
  return {point.x - low.x > high.x - point.x ? low.x : high.x,
          point.y - low.y > high.y - point.y ? low.y : high.y};
}

Box Circle::bounds() const {
  const double reach = radius * (1 + 1e-12);  // For the rounding in contains().
  return {{center.x - reach, center.y - reach}, {center.x + reach, center.y + reach}};
}

// Counts the edges that a ray to the right meets, starting with any that the point lies on.
bool FlatPolygon::contains(Pair point) const {
  bool inside = false;
  Pair from = vertices.back();
  for (const Pair to : vertices) {
    const Box span = box_between(from, to);
    const bool is_slanted = from.x != to.x && from.y != to.y;
    if ((is_slanted ? Box{to, to} : span).contains(point)) return true;
    if (point.y > span.low.y && point.y <= span.high.y && point.x <= span.high.x) {
      const double crossing = (point.y - from.y) * (to.x - from.x) / (to.y - from.y) + from.x;
      if (point.x <= crossing) inside = !inside;
    }
    from = to;
  }
  return inside;
}

Box FlatPolygon::bounds() const {
  Box box{vertices.front(), vertices.front()};
  for (const Pair vertex : vertices) {
    box = {box_between(box.low, vertex).low, box_between(box.high, vertex).high};
  }
  return box;
}

Box parse_box(DocumentView corners) {
  DocumentView::Iterator corner = corners.begin();
  const Pair first = require_pair(corner->value, Extras::kRefused);
  return box_between(first, require_pair((++corner)->value, Extras::kRefused));
}

Circle parse_circle(DocumentView center_and_radius) {
  DocumentView::Iterator member = center_and_radius.begin();
  const Pair center = require_pair(member->value, Extras::kRefused);
  const Value radius = (++member)->value;
  if (!radius.is_number() || !(radius.to_double() >= 0) || ++member != std::default_sentinel) {
    fail(ErrorCode::kBadValue, "A circle is a center and a radius that is not negative");
  }
  return {center, radius.to_double()};
}

FlatPolygon parse_flat_polygon(DocumentView vertices) {
  FlatPolygon polygon;
  for (const Element& vertex : vertices) {
    polygon.vertices.push_back(require_pair(vertex.value, Extras::kRefused));
  }
  if (polygon.vertices.size() < 3) fail(ErrorCode::kBadValue, "A polygon needs three points");
  return polygon;
}

}  // namespace ostraca::query::geo
