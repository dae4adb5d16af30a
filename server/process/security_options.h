#pragma once

#include <string_view>

#include "server/process/options.h"

// The options of access control. All throw Error(InvalidOptions).
namespace ostraca {

// For the rows of the option table.
void set_auth(Options& options, std::string_view value);
void set_no_auth(Options& options, std::string_view value);
void set_cluster_auth_mode(Options& options, std::string_view value);

// Once all are read: checks that they go together, and fills in what follows.
void finish_security_options(Options& options);

}  // namespace ostraca
