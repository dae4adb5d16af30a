#pragma once

#include "shard/index/audit.h"

namespace ostraca::shard {

// As audit_collection(), for a time-series collection. Its indexes are compared with its directory,
// and a record is a measurement, or a bucket or a series that is damaged.
Audit audit_series(const Snapshot& snapshot, const Collection& collection,
                   FunctionRef<void(DocumentView)> visit);

}  // namespace ostraca::shard
