#pragma once

#include "router/dashboard/sources.h"

namespace ostraca::router {

// Adds the page, its files and the JSON that it polls to the server's HTTP port. All is asked for
// when a browser asks, and nothing is kept.
void add_dashboard(const Sources& sources);

}  // namespace ostraca::router
