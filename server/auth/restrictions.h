#pragma once

#include <string_view>

#include "proto/document.h"

// The authenticationRestrictions of a user or a role: an array of {clientSource, serverAddress},
// each an array of addresses or CIDR ranges.
namespace ostraca::auth {

// The ends of a connection, as net::Socket names them.
struct Ends {
  std::string_view client;
  std::string_view server;
};

// Whether the array is empty, or one of its entries holds in full. Throws Error if any is
// malformed.
bool meets_restrictions(DocumentView restrictions, const Ends& ends);

inline void check_restrictions(DocumentView restrictions) { meets_restrictions(restrictions, {}); }

}  // namespace ostraca::auth
