#pragma once

#include "server/auth/clearance.h"

namespace ostraca::auth {

// Demands what the stages need to run on `source`, at any depth. A view counts as itself: whoever
// may read it needs nothing on what it reads. Throws Error(Unauthorized).
void require_for_pipeline(const Clearance& clearance, const Resource& source, Value stages,
                          bool bypasses_validation = false);

}  // namespace ostraca::auth
