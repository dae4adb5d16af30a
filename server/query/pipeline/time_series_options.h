#pragma once

#include "proto/document.h"

namespace ostraca::query {

// Throws MongoDB's errors for a malformed `timeseries` option.
void check_time_series_options(DocumentView options);

}  // namespace ostraca::query
