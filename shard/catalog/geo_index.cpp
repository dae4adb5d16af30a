#include "shard/catalog/geo_index.h"

#include <algorithm>
#include <cmath>

#include "proto/error.h"
#include "proto/json.h"

namespace ostraca::shard {
namespace {

using query::geo::Cell;
using query::geo::Square;

constexpr ErrorCode kNotNumbers{13026};
constexpr ErrorCode kOutsideSquare{13027};
constexpr ErrorCode kOneCoordinate{13068};
constexpr ErrorCode kNoPlace{16755};
constexpr ErrorCode kNoPair{16804};

constexpr std::string_view kVersionOption = "2dsphereIndexVersion";
constexpr int kUsualSphereVersion = 3;
constexpr int kLastSphereVersion = 4;
constexpr int kMostBits = 32;
constexpr int kLastLevel = 30;

bool has_members(Value value) { return value.is_array() || value.is_document(); }

Square square_of_spec(DocumentView spec) {
  Square square;
  if (spec.has("min")) square.min = spec["min"].to_double();
  if (spec.has("max")) square.max = spec["max"].to_double();
  return square;
}

void add_pair(Value pair, const Square& square, std::vector<Cell>& cells) {
  if (!has_members(pair)) fail(kNoPair, "A 2d index takes a pair or a list of pairs");
  DocumentView::Iterator member = pair.as_document().begin();
  const Value x = member->value;
  const Value y = (++member)->value;
  if (x.is_missing()) return;
  if (y.is_missing()) fail(kOneCoordinate, "{} has only one coordinate", describe(pair));
  if (!x.is_number() || !y.is_number()) fail(kNotNumbers, "The coordinates must be numbers");
  const query::geo::Pair point{x.to_double(), y.to_double()};
  if (!square.contains(point)) {
    fail(kOutsideSquare, "{} is outside the index's [{}, {}]", describe(pair), square.min,
         square.max);
  }
  cells.push_back(square.leaf_of(point));
}

void add_pairs(Value value, const Square& square, std::vector<Cell>& cells) {
  if (!has_members(value)) return;
  if (value.as_document().front().value.is_number()) return add_pair(value, square, cells);
  for (const Element& member : value.as_document()) add_pair(member.value, square, cells);
}

void add_shape(Value value, DocumentView document, std::vector<Cell>& cells) {
  if (value.is_nullish() || (has_members(value) && value.as_document().empty())) return;
  try {
    query::geo::cover_stored(value, cells);
  } catch (const Error& error) {
    // Applications look for the first words.
    fail(kNoPlace, "Can't extract geo keys from the document with _id {}: {}",
         describe(document["_id"]), error.what());
  }
}

// An index reads [1, 2, [3, 4]] as one pair, and a filter as a list too, so they would disagree.
void refuse_place_within_pair(Value value) {
  if (!value.is_array() || !value.as_document().front().value.is_number()) return;
  for (const Element& member : value.as_document()) {
    if (!has_members(member.value) || !query::geo::is_place(member.value)) continue;
    fail(kNoPlace, "Can't extract geo keys: the pair {} holds another place", describe(value));
  }
}

class GeoKeys final : public KeyMaker {
 public:
  explicit GeoKeys(const Index& index)
      : paths_(index.paths), fields_(index.fields), square_(square_of(index)) {}

  std::uint32_t for_each_key(DocumentView document, Visit visit) const override {
    std::vector<std::vector<Value>> choices(paths_.size());
    std::uint32_t multikey = 0;
    bool has_place = false;
    for (std::size_t field = 0; field < paths_.size(); ++field) {
      std::vector<Value>& values = choices[field];
      bool met_array = false;
      if (fields_[field].derived) {
        add_cells(document, paths_[field], values);
        has_place = has_place || !values.empty();
      } else {
        const auto add = [&](std::span<const Value> key) { values.push_back(key.front()); };
        met_array = query::for_each_key(document, std::span(paths_).subspan(field, 1), add) != 0;
      }
      if (values.empty()) values.emplace_back();
      if (met_array || values.size() > 1) multikey |= std::uint32_t{1} << field;
    }
    if (!has_place) return 0;
    std::vector<Value> key;
    visit_combinations(choices, key, visit);
    return multikey;
  }

  bool depends_on(FunctionRef<bool(const query::FieldPath&)> may_change) const override {
    return std::ranges::any_of(paths_, may_change);
  }

 private:
  void add_cells(DocumentView document, const query::FieldPath& path,
                 std::vector<Value>& values) const {
    std::vector<Cell> cells;
    path.any_value(document, query::LeafArray::kWhole, [&](Value value, int) {
      refuse_place_within_pair(value);
      square_ ? add_pairs(value, *square_, cells) : add_shape(value, document, cells);
      return false;
    });
    for (const Cell cell : cells) values.push_back(cell_key(cell.id));
  }

  static void visit_combinations(std::span<const std::vector<Value>> choices,
                                 std::vector<Value>& key, Visit visit) {
    if (choices.empty()) return visit(key);
    for (const Value value : choices.front()) {
      key.push_back(value);
      visit_combinations(choices.subspan(1), key, visit);
      key.pop_back();
    }
  }

  std::vector<query::FieldPath> paths_;
  std::vector<IndexField> fields_;
  std::optional<Square> square_;
};

// The options that tune MongoDB's cells are checked and kept, although ours are always the same.
void check_levels(DocumentView spec) {
  const std::int64_t coarsest =
      spec.has("coarsestIndexedLevel") ? spec["coarsestIndexedLevel"].to_long() : 0;
  const std::int64_t finest =
      spec.has("finestIndexedLevel") ? spec["finestIndexedLevel"].to_long() : kLastLevel;
  if (coarsest < 0) fail(ErrorCode{16747}, "coarsestIndexedLevel cannot be negative");
  if (finest > kLastLevel) fail(ErrorCode{16748}, "finestIndexedLevel is at most {}", kLastLevel);
  if (finest < coarsest) fail(ErrorCode{16749}, "finestIndexedLevel is below coarsestIndexedLevel");
}

}  // namespace

Document complete_flat_spec(DocumentView spec) {
  const DocumentView key = spec["key"].as_document();
  int flat_fields = 0;
  for (const Element& field : key) flat_fields += field.value.is_string() ? 1 : 0;
  if (flat_fields > 1) fail(ErrorCode{16800}, "an index may have only one 2d field");
  if (!key.front().value.is_string()) fail(ErrorCode{16801}, "the 2d field must come first");
  const Square square = square_of_spec(spec);
  if (!(square.min < square.max) || !std::isnormal(square.max - square.min)) {
    fail(ErrorCode::kInvalidOptions,
         "the min of a 2d index must be below its max, and both finite");
  }
  Builder complete;
  if (spec.has("min")) complete.add("min", square.min);
  if (spec.has("max")) complete.add("max", square.max);
  if (spec.has("bits")) {
    const std::int64_t bits = spec["bits"].to_long();
    if (bits < 1 || bits > kMostBits)
      fail(ErrorCode::kInvalidOptions, "bits must be from 1 to {}", kMostBits);
    complete.add("bits", Value::narrowest(bits));
  }
  return with_other_options(complete, spec);
}

Document complete_sphere_spec(DocumentView spec) {
  check_levels(spec);
  const std::int64_t version =
      spec.has(kVersionOption) ? spec[kVersionOption].to_long() : kUsualSphereVersion;
  if (version < 1 || version > kLastSphereVersion) {
    fail(ErrorCode::kCannotCreateIndex, "{} must be from 1 to {}", kVersionOption,
         kLastSphereVersion);
  }
  Builder complete;
  return with_other_options(complete.add(kVersionOption, Value::narrowest(version)), spec);
}

std::shared_ptr<const KeyMaker> make_geo_keys(Index& index) {
  return std::make_shared<GeoKeys>(index);
}

std::optional<Square> square_of(const Index& index) {
  return index.kind->name == kFlatKind ? std::optional(square_of_spec(index.spec)) : std::nullopt;
}

}  // namespace ostraca::shard
