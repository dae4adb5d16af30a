#pragma once

#include <vector>

#include "server/commands/query.h"
#include "server/query/pipeline/raw_bucket_name.h"

// MongoDB's tools reach the time series NAME as system.buckets.NAME. Here that is no collection:
// whoever has the client turns a command on it into one on NAME, packing or unpacking buckets.
namespace ostraca {

inline bool names_raw_buckets(Value name) {
  return name.is_string() && name.as_string().starts_with(query::kRawBucketsPrefix);
}

// In place of row.run(), for a command whose subject has such a name.
Document run_on_raw_buckets(const CommandTable::Row& row, Context& context, const Arguments& args);

// DataService::open(), which may be for such a name.
void open_query_or_buckets(Context& context, Query& query);

// DataService::list_collections() as a client sees it, with such a name for each time series.
std::vector<Document> list_with_raw_buckets(Context& context, const Arguments& args);

}  // namespace ostraca
