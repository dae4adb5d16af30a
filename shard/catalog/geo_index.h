#pragma once

#include "server/query/geo/cells.h"
#include "shard/catalog/index_kind.h"

// 2d and 2dsphere indexes. A geospatial field's key is the number of a cell: a leaf for a point,
// and a few larger ones for a line or a polygon. A document with no place has no key.
namespace ostraca::shard {

inline constexpr std::string_view kFlatKind = "2d";
inline constexpr std::string_view kSphereKind = "2dsphere";

Document complete_flat_spec(DocumentView spec);
Document complete_sphere_spec(DocumentView spec);
std::shared_ptr<const KeyMaker> make_geo_keys(Index& index);

// Empty for a 2dsphere index.
std::optional<query::geo::Square> square_of(const Index& index);

// A timestamp is the one type whose key is any 64 bits, in their order.
inline Value cell_key(std::uint64_t cell) { return ClusterTime::from_bits(cell); }
inline query::geo::Cell cell_of_key(Value key) { return {key.as_timestamp().bits()}; }

}  // namespace ostraca::shard
