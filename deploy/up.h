#pragma once

#include "deploy/arguments.h"
#include "deploy/layout.h"

// The two halves of `ostraca up`.
namespace ostraca::deploy {

Layout start_cluster(const Arguments& arguments);  // Returns once the cluster takes writes.
void announce(const Layout& layout, std::string_view user);  // Says how to connect.

}  // namespace ostraca::deploy
