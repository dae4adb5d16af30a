#include <s2/s2error.h>
#include <s2/s2latlng.h>
#include <s2/s2loop.h>

#include <algorithm>

#include "proto/error.h"
#include "server/query/geo/geometry.h"

namespace ostraca::query::geo {
namespace {

// S2 nests a polygon's rings by comparing each with each.
constexpr std::size_t kMaxRings = 10000;
// S2 cannot tell which way an edge goes whose ends are closer than this to being opposite.
constexpr double kAntipodalChord = 1e-12;

constexpr std::string_view kStrictWinding = "urn:x-mongodb:crs:strictwinding:EPSG:4326";
constexpr std::string_view kUsualSystems[] = {"urn:ogc:def:crs:OGC:1.3:CRS84", "EPSG:4326"};

[[noreturn]] void reject(std::string_view reason) {
  fail(ErrorCode::kBadValue, "Invalid GeoJSON: {}", reason);
}

DocumentView array_of(Value value) {
  if (!value.is_array()) reject("coordinates and geometries must be arrays");
  return value.as_document();
}

DocumentView parts_of(Value value) {
  if (array_of(value).empty()) reject("a list of rings or of parts is empty");
  return value.as_document();
}

Value member(Value object, std::string_view name) {
  return object.is_document() ? object.as_document()[name] : Value();
}

bool winds_strictly(DocumentView object) {
  const Value system = object["crs"];
  if (system.is_missing()) return false;
  const Value name = member(member(system, "properties"), "name");
  if (!member(system, "type").identical("name") || !name.is_string()) {
    reject("crs must be {type: 'name', properties: {name: ...}}");
  }
  if (name.as_string() == kStrictWinding) return true;
  if (std::ranges::count(kUsualSystems, name.as_string()) == 0) reject("the crs is unknown");
  return false;
}

template <class Shape>
void require_valid(const Shape& shape) {
  S2Error error;
  if (shape.FindValidationError(&error)) reject(error.text());
}

S2Point parse_position(Value position) {
  return to_sphere(require_pair(position, Extras::kIgnored));
}

// Without the vertices that repeat the one before.
std::vector<S2Point> parse_path(Value positions) {
  std::vector<S2Point> path;
  for (const Element& position : array_of(positions)) {
    const S2Point vertex = parse_position(position.value);
    if (!path.empty() && (path.back() + vertex).Norm() < kAntipodalChord) {
      reject("an edge joins opposite points of the globe");
    }
    if (path.empty() || path.back() != vertex) path.push_back(vertex);
  }
  return path;
}

std::unique_ptr<S2Loop> parse_ring(Value positions) {
  std::vector<S2Point> path = parse_path(positions);
  if (path.empty() || path.front() != path.back()) reject("a ring must end where it starts");
  path.pop_back();
  if (path.size() < 3) reject("a ring needs three different vertices");
  auto ring = std::make_unique<S2Loop>(path, S2Debug::DISABLE);
  require_valid(*ring);
  return ring;
}

void add_point(Value position, Geometry& out) { out.points.push_back(parse_position(position)); }

void add_line(Value positions, Geometry& out) {
  const std::vector<S2Point> path = parse_path(positions);
  if (path.size() < 2) reject("a line needs two different vertices");
  out.lines.push_back(std::make_unique<S2Polyline>(path, S2Debug::DISABLE));
  require_valid(*out.lines.back());
}

void add_polygon(Value coordinates, Geometry& out) {
  std::vector<std::unique_ptr<S2Loop>> rings;
  for (const Element& positions : parts_of(coordinates)) {
    if (rings.size() == kMaxRings) reject(fmt::format("a polygon has over {} rings", kMaxRings));
    S2Loop& ring = *rings.emplace_back(parse_ring(positions.value));
    ring.Normalize();
    if (rings.size() > 1 && !rings.front()->Contains(ring)) {
      reject("every ring after the first must be a hole in it");
    }
  }
  auto polygon = std::make_unique<S2Polygon>();
  polygon->set_s2debug_override(S2Debug::DISABLE);
  polygon->InitNested(std::move(rings));
  require_valid(*polygon);
  for (int ring = 1; ring < polygon->num_loops(); ++ring) {
    if (polygon->loop(ring)->depth() != 1) reject("a hole lies in another hole");
  }
  out.polygons.push_back(std::move(polygon));
}

// Its inside is to the left of its edges, and may be most of the globe.
void add_big_polygon(Value coordinates, Geometry& out) {
  if (array_of(coordinates).count() != 1) reject("a polygon with strict winding has one ring");
  out.polygons.push_back(std::make_unique<S2Polygon>(
      parse_ring(coordinates.as_document().front().value), S2Debug::DISABLE));
}

template <auto AddOne>
void add_each(Value coordinates, Geometry& out) {
  for (const Element& part : parts_of(coordinates)) AddOne(part.value, out);
}

struct ShapeType {
  std::string_view name;
  void (*add)(Value coordinates, Geometry& out);
};

constexpr ShapeType kShapeTypes[] = {
    {"Point", add_point},     {"MultiPoint", add_each<add_point>},
    {"LineString", add_line}, {"MultiLineString", add_each<add_line>},
    {"Polygon", add_polygon}, {"MultiPolygon", add_each<add_polygon>},
};

void add_shape(Value object, BigPolygons big_polygons, Geometry& out) {
  const Value name = member(object, "type");
  const auto* type = std::ranges::find_if(
      kShapeTypes, [&](const ShapeType& candidate) { return name.identical(candidate.name); });
  if (type == std::end(kShapeTypes)) reject("the type is unknown");
  const Value coordinates = member(object, "coordinates");
  if (!winds_strictly(object.as_document())) return type->add(coordinates, out);
  if (type->add != add_polygon || big_polygons == BigPolygons::kRefused) {
    reject("only the Polygon of a query may have strict winding");
  }
  add_big_polygon(coordinates, out);
}

bool is_geojson(Value value) {
  if (!value.is_document()) return false;
  const DocumentView object = value.as_document();
  return !object.front().value.is_number() ||
         (object.has("type") && (object.has("coordinates") || object.has("geometries")));
}

}  // namespace

S2Point to_sphere(Pair pair) {
  if (!pair.is_on_earth()) {
    fail(ErrorCode::kBadValue, "The longitude {} or the latitude {} is out of bounds", pair.x,
         pair.y);
  }
  return S2LatLng::FromDegrees(pair.y, pair.x).Normalized().ToPoint();
}

Geometry parse_geojson(DocumentView object, BigPolygons big_polygons) {
  Geometry geometry;
  if (object["type"].identical("GeometryCollection")) {
    for (const Element& part : parts_of(object["geometries"])) {
      add_shape(part.value, BigPolygons::kRefused, geometry);
    }
  } else {
    add_shape(object, big_polygons, geometry);
  }
  return geometry;
}

Pair parse_geojson_point(DocumentView object) {
  if (winds_strictly(object)) reject("a point cannot have strict winding");
  const Pair pair = require_pair(object["coordinates"], Extras::kIgnored);
  to_sphere(pair);
  return pair;
}

std::optional<Pair> read_stored_point(Value value) {
  if (!is_geojson(value)) return read_pair(value, Extras::kIgnored);
  const DocumentView object = value.as_document();
  if (!object["type"].identical("Point")) return std::nullopt;
  if (object.has("crs") && !read_stored(value)) return std::nullopt;
  const std::optional<Pair> pair = read_pair(object["coordinates"], Extras::kIgnored);
  return pair && pair->is_on_earth() ? pair : std::nullopt;
}

Geometry parse_stored(Value value) {
  if (is_geojson(value)) return parse_geojson(value.as_document(), BigPolygons::kRefused);
  return {.points = {parse_position(value)}};
}

std::optional<Geometry> read_stored(Value value) {
  // Most values that are no shape are told without the cost of an exception.
  if (!is_geojson(value)) {
    const std::optional<Pair> pair = read_pair(value, Extras::kIgnored);
    if (!pair || !pair->is_on_earth()) return std::nullopt;
  } else if (!value.as_document()["type"].is_string()) {
    return std::nullopt;
  }
  try {
    return parse_stored(value);
  } catch (const Error&) {
    return std::nullopt;
  }
}

}  // namespace ostraca::query::geo
