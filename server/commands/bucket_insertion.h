#pragma once

#include "server/commands/command.h"
#include "server/query/pipeline/time_series_options.h"

namespace ostraca {

// Runs an insert of MongoDB's bucket documents as inserts of their measurements into `collection`.
// The reply counts buckets. One that fails may have been inserted in part.
Document insert_raw_buckets(Context& context, const Arguments& args, std::string_view collection,
                            const query::TimeSeriesOptions& options);

}  // namespace ostraca
