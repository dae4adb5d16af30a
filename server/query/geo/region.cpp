#include "server/query/geo/region.h"

#include <s2/mutable_s2shape_index.h>
#include <s2/s2region_coverer.h>
#include <s2/s2shape_index_region.h>

#include <algorithm>

#include "proto/error.h"
#include "server/query/geo/geometry.h"

namespace ostraca::query::geo {
namespace {

using Relation = Region::Relation;

// A stored line or polygon has at most so many cells, none under about 100 m wide. A search must
// look at each cell above its own, as far down as that level.
constexpr int kCellsPerStoredShape = 16;
constexpr int kFinestStoredLevel = 16;
constexpr int kCellsPerSoughtShape = 20;
constexpr int kFinestSoughtLevel = 23;
// More than the width of a leaf cell, by which a point may miss a shape and still match.
constexpr double kMarginRadians = 1e-8;
constexpr int kRoundsPerCooperation = 16;

void add_covering(const S2Region& region, int most_cells, int finest_level,
                  std::vector<Cell>& cells) {
  S2RegionCoverer::Options options;
  options.set_max_cells(most_cells);
  options.set_max_level(finest_level);
  for (const S2CellId cell : S2RegionCoverer(options).GetCovering(region)) {
    cells.push_back({cell.id()});
  }
}

// A polyline's own test may miss a cell along whose edge it runs; that of an index does not.
void add_covering(const S2Polyline& line, int most_cells, int finest_level,
                  std::vector<Cell>& cells) {
  MutableS2ShapeIndex index;
  index.Add(std::make_unique<S2Polyline::Shape>(&line));
  add_covering(MakeS2ShapeIndexRegion(&index), most_cells, finest_level, cells);
}

class FlatRegion final : public Region {
 public:
  explicit FlatRegion(FlatShape shape) : shape_(std::move(shape)) {}

  bool matches(Value stored) const override {
    const std::optional<Pair> point = read_stored_point(stored);
    return point && std::visit([&](const auto& shape) { return shape.contains(*point); }, shape_);
  }
  std::vector<CellRange> cover(const Square& square) const override {
    std::vector<CellRange> ranges;
    square.cover(std::visit([](const auto& shape) { return shape.bounds(); }, shape_), ranges);
    return ranges;
  }
  std::optional<std::vector<CellRange>> cover_sphere() const override { return std::nullopt; }

 private:
  FlatShape shape_;
};

S2Cap widened(const S2Cap& cap) { return cap.Expanded(S1Angle::Radians(kMarginRadians)); }

void for_each_part(const S2Cap& cap, const auto& visit) { visit(widened(cap)); }

void for_each_part(const Geometry& geometry, const auto& visit) {
  for (const S2Point& point : geometry.points) visit(widened(S2Cap::FromPoint(point)));
  for (const auto& line : geometry.lines) visit(*line);
  for (const auto& polygon : geometry.polygons) visit(*polygon);
}

struct Asked {
  Relation relation;
  CooperateHook cooperate;
};

bool holds(Asked asked, const S2Cap& cap, const Geometry& stored) {
  return asked.relation == Relation::kWithin ? contains(cap, stored) : intersects(cap, stored);
}

bool holds(Asked asked, const Geometry& sought, const Geometry& stored) {
  int rounds = 0;
  const auto tick = [&] {
    if (++rounds % kRoundsPerCooperation == 0 && asked.cooperate != nullptr) asked.cooperate();
  };
  return asked.relation == Relation::kWithin ? contains(sought, stored, tick)
                                             : intersects(sought, stored, tick);
}

template <class Shape>
class SphericalRegion final : public Region {
 public:
  SphericalRegion(Asked asked, Shape shape) : asked_(asked), shape_(std::move(shape)) {}

  bool matches(Value stored) const override {
    const std::optional<Geometry> geometry = read_stored(stored);
    return geometry && holds(asked_, shape_, *geometry);
  }

  std::vector<CellRange> cover(const Square& square) const override {
    S2LatLngRect bound = S2LatLngRect::Empty();
    for_each_part(shape_, [&](const auto& part) { bound = bound.Union(part.GetRectBound()); });
    bound = bound.ExpandedByDistance(S1Angle::Radians(kMarginRadians));
    const Pair low{bound.lng_lo().degrees(), bound.lat_lo().degrees()};
    const Pair high{bound.lng_hi().degrees(), bound.lat_hi().degrees()};
    std::vector<CellRange> ranges;
    if (low.x <= high.x) {
      square.cover({low, high}, ranges);
    } else {
      square.cover({low, {180, high.y}}, ranges);
      square.cover({{-180, low.y}, high}, ranges);
    }
    return ranges;
  }

  std::optional<std::vector<CellRange>> cover_sphere() const override {
    std::vector<Cell> cells;
    for_each_part(shape_, [&](const auto& part) {
      add_covering(part, kCellsPerSoughtShape, kFinestSoughtLevel, cells);
    });
    std::vector<CellRange> ranges;
    std::vector<std::uint64_t> ancestors;
    for (const Cell cell : cells) {
      ranges.push_back({cell.first(), cell.last()});
      const S2CellId below(cell.id);
      for (int level = std::min(below.level() - 1, kFinestStoredLevel); level >= 0; --level) {
        ancestors.push_back(below.parent(level).id());
      }
    }
    std::ranges::sort(ancestors);
    ancestors.erase(std::unique(ancestors.begin(), ancestors.end()), ancestors.end());
    for (const std::uint64_t id : ancestors) ranges.push_back({id, id});
    return ranges;
  }

 private:
  Asked asked_;
  Shape shape_;
};

using RegionPtr = std::shared_ptr<const Region>;

template <auto Parse>
RegionPtr parse_flat(Asked asked, DocumentView operand) {
  if (asked.relation != Relation::kWithin)
    fail(ErrorCode::kBadValue, "$geoIntersects needs $geometry");
  return std::make_shared<FlatRegion>(Parse(operand));
}

RegionPtr parse_cap(Asked asked, DocumentView operand) {
  const Circle circle = parse_circle(operand);
  const S2Cap cap(to_sphere(circle.center), S1Angle::Radians(std::min(circle.radius, M_PI)));
  return std::make_shared<SphericalRegion<S2Cap>>(asked, cap);
}

RegionPtr parse_geometry(Asked asked, DocumentView operand) {
  Geometry geometry;
  if (operand.front().value.is_number()) {
    geometry.points.push_back(to_sphere(require_pair(operand, Extras::kRefused)));
  } else {
    geometry = parse_geojson(operand, BigPolygons::kAllowed);
  }
  if (asked.relation == Relation::kWithin && geometry.polygons.empty()) {
    fail(ErrorCode::kBadValue, "$geoWithin needs a shape that has an area");
  }
  return std::make_shared<SphericalRegion<Geometry>>(asked, std::move(geometry));
}

struct Specifier {
  std::string_view name;
  RegionPtr (*parse)(Asked asked, DocumentView operand);
};

constexpr Specifier kSpecifiers[] = {
    {"$geometry", parse_geometry},
    {"$centerSphere", parse_cap},
    {"$box", parse_flat<parse_box>},
    {"$center", parse_flat<parse_circle>},
    {"$polygon", parse_flat<parse_flat_polygon>},
};

bool has_members(Value value) { return value.is_document() || value.is_array(); }

}  // namespace

RegionPtr Region::parse(Relation relation, Value operand, CooperateHook cooperate) {
  RegionPtr region;
  for (const auto& [name, shape] : has_members(operand) ? operand.as_document() : DocumentView()) {
    if (name == "$uniqueDocs") continue;  // Documents are always returned once.
    const auto* specifier = std::ranges::find(kSpecifiers, name, &Specifier::name);
    if (specifier == std::end(kSpecifiers)) fail(ErrorCode::kBadValue, "Unknown shape: {}", name);
    if (region != nullptr) fail(ErrorCode::kBadValue, "A geospatial operator takes one shape");
    if (!has_members(shape)) fail(ErrorCode::kBadValue, "{} takes an array or an object", name);
    region = specifier->parse({relation, cooperate}, shape.as_document());
  }
  if (region == nullptr) fail(ErrorCode::kBadValue, "A geospatial operator needs a shape");
  return region;
}

bool is_place(Value stored) { return read_stored_point(stored) || read_stored(stored); }

void cover_stored(Value shape, std::vector<Cell>& cells) {
  const Geometry geometry = parse_stored(shape);
  for (const S2Point& point : geometry.points) cells.push_back({S2CellId(point).id()});
  for (const auto& line : geometry.lines) {
    add_covering(*line, kCellsPerStoredShape, kFinestStoredLevel, cells);
  }
  for (const auto& polygon : geometry.polygons) {
    add_covering(*polygon, kCellsPerStoredShape, kFinestStoredLevel, cells);
  }
}

}  // namespace ostraca::query::geo
