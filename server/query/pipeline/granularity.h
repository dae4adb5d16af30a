#pragma once

#include <span>
#include <string_view>

#include "proto/arena.h"

namespace ostraca::query {

// A series of preferred numbers, to which $bucketAuto rounds its boundaries.
struct Granularity {
  static const Granularity& find(std::string_view name);  // Throws for an unknown one.
  static void require_roundable(Value value);

  // The nearest member that is strictly above, or below. Zero and infinity stay as they are.
  Value round(Value number, bool upwards, Arena& arena) const;

  std::string_view name;
  // Every `stride`th of these, times any power of ten. Empty for the powers of two.
  std::span<const short> decade;
  std::size_t stride = 1;
};

}  // namespace ostraca::query
