#pragma once

#include <memory>
#include <vector>

#include "server/auth/credential.h"
#include "server/auth/restrictions.h"
#include "server/auth/role_graph.h"

namespace ostraca::auth {

// A user as they were at one time, with their roles resolved. Connections share it, unchanged.
struct User {
  // Null if there is none.
  static std::shared_ptr<const User> read(Server& server, const Name& name);

  // None if the user cannot log in that way. Only the nodes' user ever has two.
  std::vector<Credential> credentials_for(Mechanism mechanism) const;
  bool may_connect(const Ends& ends) const;

  Name name;
  OwnedValue id;  // Tells the user from an earlier one of the same name.
  std::vector<Credential> credentials;
  std::vector<Name> direct_roles;
  Grants grants;    // The restrictions include the user's own.
  Document caller;  // See Caller.
  bool is_node = false;
};

}  // namespace ostraca::auth
