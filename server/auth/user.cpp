#include "server/auth/user.h"

#include <algorithm>

#include "proto/fields.h"
#include "server/auth/caller.h"
#include "server/auth/store.h"

namespace ostraca::auth {

std::shared_ptr<const User> User::read(Server& server, const Name& name) {
  const std::optional<Document> stored = find_stored(server, Kind::kUser, name);
  if (!stored) return nullptr;
  User user{.name = name, .id = OwnedValue((*stored)["userId"]), .direct_roles = roles_in(*stored)};
  const Fields credentials(Fields(*stored, "user").document("credentials"), "credentials");
  for (const Mechanism mechanism : kScramMechanisms) {
    if (!credentials.has(name_of(mechanism))) continue;
    user.credentials.push_back(
        Credential::decode(mechanism, credentials.document(name_of(mechanism))));
  }
  user.grants = RoleGraph(server).resolve(user.direct_roles);
  user.grants.restrictions.emplace_back(Document(restrictions_in(*stored)));
  user.caller = Caller::describe(name, user.grants.roles);
  return std::make_shared<const User>(std::move(user));
}

std::vector<Credential> User::credentials_for(Mechanism mechanism) const {
  std::vector<Credential> fitting = credentials;
  std::erase_if(fitting, [=](const Credential& one) { return one.salting.mechanism != mechanism; });
  return fitting;
}

bool User::may_connect(const Ends& ends) const {
  return std::ranges::all_of(grants.restrictions, [&](const Array& restrictions) {
    return meets_restrictions(restrictions.view(), ends);
  });
}

}  // namespace ostraca::auth
