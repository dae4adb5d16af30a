// $geoNear is a $match with a near search, which the scan takes over, and a stage that copies what
// that found from the metadata into fields.
#include "server/query/pipeline/geo_near_stage.h"

#include <algorithm>

#include "proto/error.h"

#include "proto/limits.h"
#include "server/query/expression/expression.h"
#include "server/query/expression/names.h"
#include "server/query/geo/near.h"
#include "server/query/match/predicate.h"
#include "server/query/metadata.h"
#include "server/query/pipeline/selecting_stages.h"
#include "server/query/pipeline/set_field.h"
#include "server/query/pipeline/transform_stages.h"

namespace ostraca::query {
namespace {

constexpr std::string_view kOptions[] = {
    "near",      "distanceField", "distanceMultiplier", "includeLocs", "key",
    "spherical", "maxDistance",   "minDistance",        "query",       "uniqueDocs"};
constexpr std::size_t kMaxKeyDepth = 180;

std::optional<FieldPath> read_path(DocumentView options, std::string_view name, ErrorCode code) {
  const Value path = options[name];
  if (path.is_missing()) return std::nullopt;
  if (!path.is_string()) fail(code, "The {} of $geoNear must be a string", name);
  FieldPath parsed = parse_field_path(path.as_string());
  if (name != "key" && std::ssize(parsed) >= kMaxNesting) {
    fail(ErrorCode{5984700}, "The {} of $geoNear is too deep", name);
  }
  return parsed;
}

double not_negative(std::string_view name, Value number) {
  if (!number.is_number()) fail(ErrorCode::kTypeMismatch, "The {} must be a number", name);
  if (!(number.to_double() >= 0)) fail(ErrorCode::kBadValue, "The {} must not be negative", name);
  return number.to_double();
}

class GeoNearFields final : public TransformStage {
 public:
  GeoNearFields(DocumentView options, OwnedValue point)
      : TransformStage("$geoNear", options),
        point_(std::move(point)),
        distance_field_(read_path(options, "distanceField", ErrorCode{16606})),
        place_field_(read_path(options, "includeLocs", ErrorCode{16607})) {
    const Value multiplier = options["distanceMultiplier"];
    if (!multiplier.is_missing()) multiplier_ = not_negative("distanceMultiplier", multiplier);
  }

  Value point() const { return point_; }

  bool apply(DocumentView document, Builder& out, Arena& scratch) const override {
    const DocumentView found = metadata_of(document);
    const double distance = found[name_of(Meta::kGeoNearDistance)].as_double() * multiplier_;
    const auto set = [&](const std::optional<FieldPath>& path, Value value) {
      if (!path) return;
      Builder changed;
      copy_with_field(document, *path, value, changed);
      document = scratch.copy_document(changed.finish_view());
    };
    set(distance_field_, distance);
    set(place_field_, found[name_of(Meta::kGeoNearPoint)]);
    out.add_all(document);
    return true;
  }
  void trace_needs(NeededFields& needed) const override {
    needed.add_metadata(set_of(Meta::kGeoNearDistance));
  }

 private:
  OwnedValue point_;  // The search's predicate refers to it.
  std::optional<FieldPath> distance_field_;
  std::optional<FieldPath> place_field_;
  double multiplier_ = 1;
};

OwnedValue read_constant(const StageSpec& spec, std::string_view name, int code_if_not) {
  const Expression expression = Expression::parse(spec.value.as_document()[name], spec.environment);
  NeededFields needed;
  expression.add_needed_fields(needed);
  if (!needed.needs_nothing()) fail(ErrorCode{code_if_not}, "The {} must be a constant", name);
  Arena arena;
  return OwnedValue(expression.evaluate({}, arena));
}

OwnedValue read_point(const StageSpec& spec) {
  OwnedValue point = read_constant(spec, "near", 5860402);
  if (!point.get().is_document() && !point.get().is_array()) {
    fail(ErrorCode{5860401}, "The near of $geoNear must be a point");
  }
  return point;
}

geo::DistanceRange read_range(const StageSpec& spec) {
  geo::DistanceRange range;
  const auto read = [&](std::string_view name, int code_if_not_constant, double& end) {
    if (!spec.value.as_document().has(name)) return;
    end = not_negative(name, read_constant(spec, name, code_if_not_constant));
  };
  read("minDistance", 7555701, range.least);
  read("maxDistance", 7555702, range.most);
  return range;
}

FieldPath read_key(DocumentView options) {
  if (options["key"].identical("")) fail(ErrorCode::kBadValue, "The key of $geoNear is empty");
  FieldPath key = read_path(options, "key", ErrorCode::kTypeMismatch).value_or(FieldPath());
  if (key.size() > kMaxKeyDepth) fail(ErrorCode{5729100}, "The key of $geoNear is too deep");
  return key;
}

Filter read_query(const StageSpec& spec) {
  const Value query = spec.value.as_document()["query"];
  if (query.is_missing()) return {};
  if (!query.is_document()) fail(ErrorCode::kTypeMismatch, "The query must be an object");
  return parse_filter(query.as_document(), spec.environment);
}

void add_stages(const StageSpec& spec, DocumentView options) {
  auto fields = std::make_shared<GeoNearFields>(options, read_point(spec));
  const Value point = fields->point();
  const geo::Near near =
      geo::Near::of_stage(point.as_document(), options["spherical"].truthy(), read_range(spec));
  const Filter search(Predicate{.test = Test::kNear,
                                .path = read_key(options),
                                .operand = point,
                                .prepared = std::make_shared<const geo::Near>(near)});
  spec.out.push_back(std::make_shared<MatchStage>(conjunction(search, read_query(spec))));
  spec.out.push_back(std::move(fields));
}

}  // namespace

void parse_geo_near(const StageSpec& spec) {
  if (!spec.out.empty()) fail(ErrorCode{40603}, "$geoNear must be the first stage of a pipeline");
  const DocumentView options = spec.value.is_array() ? DocumentView() : spec.document(10065);
  if (!options.has("near")) fail(ErrorCode{5860400}, "$geoNear needs 'near'");
  for (const auto& [name, value] : options) {
    if (std::ranges::count(kOptions, name) == 0) {
      fail(ErrorCode::kBadValue, "$geoNear has no option '{}'", name);
    }
  }
  try {
    add_stages(spec, options);
  } catch (const Error& error) {
    // $lookup first parses its pipeline with no values for its variables, and so with no point.
    const auto is_unset = [](const Variable& variable) {
      return variable.value.get().is_missing();
    };
    if (std::ranges::none_of(spec.environment.variables, is_unset)) throw;
    spec.out.push_back(make_failing_stage(spec.name, spec.value, error));
  }
}

}  // namespace ostraca::query
