#pragma once

#include <optional>
#include <vector>

#include "server/query/environment.h"

namespace ostraca {

class Server;

// This process's own rows for $currentOp, $listLocalSessions or $listSessions. Empty for any other
// stage.
std::optional<std::vector<Document>> list_activity(Server& server,
                                                   const query::NodeSourceRequest& request);

}  // namespace ostraca
