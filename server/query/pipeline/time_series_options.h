#pragma once

#include <cstdint>
#include <string_view>

#include "proto/document.h"

namespace ostraca::query {

// The `timeseries` option of a collection. It refers to the bytes that it was parsed from.
struct TimeSeriesOptions {
  // From a command, or from what encode() gave. Throws MongoDB's errors.
  static TimeSeriesOptions parse(DocumentView given);
  // After a collMod with this `timeseries`, which may only make the buckets coarser.
  TimeSeriesOptions modified(DocumentView change) const;
  // As listCollections shows it, so two that mean the same have the same bytes.
  Document encode() const;

  Value time_field;   // A string.
  Value meta_field;   // A string, or missing.
  Value granularity;  // A string, or missing if the span and the rounding were given instead.
  std::int32_t span_seconds = 0;
  std::int32_t rounding_seconds = 0;
};

}  // namespace ostraca::query
