#pragma once

#include <string_view>

#include "proto/error.h"
#include "proto/namespace.h"

namespace ostraca::query {

inline constexpr std::string_view kRawBucketsPrefix = "system.buckets.";

// Only a command's own subject is turned into its time series. Anywhere else the name would read as
// an empty collection.
inline void refuse_raw_buckets(const Namespace& name, std::string_view reader) {
  if (!name.collection().starts_with(kRawBucketsPrefix)) return;
  unsupported(fmt::format("{} on the buckets of a time series", reader));
}

}  // namespace ostraca::query
