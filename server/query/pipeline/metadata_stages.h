#pragma once

#include "server/query/pipeline/stage.h"

namespace ostraca::query {

// Has the scan, which may be null, supply what the stages read with $meta, carries that through
// the stages that rebuild documents, and removes it after the last reader.
void route_metadata(ScanRequest* scan, Stages& stages, const Environment& environment,
                    bool may_read);
// Only the carrying, for stages whose input has the metadata and whose output may keep it.
void carry_metadata(Stages& stages);

}  // namespace ostraca::query
