#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "server/query/environment.h"
#include "server/query/geo/cells.h"

namespace ostraca::query::geo {

// A $geoWithin or a $geoIntersects. Immutable, and usable from several threads.
class Region {
 public:
  enum class Relation : std::uint8_t { kWithin, kIntersects };

  // Throws Error(BadValue).
  static std::shared_ptr<const Region> parse(Relation relation, Value operand,
                                             CooperateHook cooperate);

  virtual ~Region() = default;
  virtual bool matches(Value stored) const = 0;
  // Whatever matches has a cell in these ranges of a 2d index, or of a 2dsphere index. The latter
  // cannot serve a flat shape. The ranges may overlap.
  virtual std::vector<CellRange> cover(const Square& square) const = 0;
  virtual std::optional<std::vector<CellRange>> cover_sphere() const = 0;
};

}  // namespace ostraca::query::geo
