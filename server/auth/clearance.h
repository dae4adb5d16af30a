#pragma once

#include <string_view>

#include "server/auth/privileges.h"
#include "server/commands/command.h"

namespace ostraca {
class Server;
struct Connection;
}  // namespace ostraca

namespace ostraca::auth {

struct User;

// What a command's client may do: everything, if it is a node or access control is off. A router
// has made the checks for what it passes on.
class Clearance {
 public:
  explicit Clearance(const Context& context);

  const Context& context() const { return context_; }
  const User* user() const { return user_; }  // Null if it may do everything.

  bool may(Action action, const Resource& target) const;
  bool may_do_anything_on(const Resource& target) const;
  bool may_do_anything_in(std::string_view database) const;

  // These throw Error(Unauthorized).
  void require(Action action, const Resource& target) const;
  void require(const Privilege& privilege, const Arguments& args) const;

 private:
  const Context& context_;
  const User* user_ = nullptr;
};

// The collection that the command's first field names. If that is no name the command will fail,
// and this is its database.
Resource subject_of(const Arguments& args);

// The dispatcher's two steps under access control. The first comes before it reads the command's
// fields, and the second after.
enum class Standing { kNode, kUser, kStranger, kFirstAdministrator };
Standing identify(const CommandTable::Row& row, Context& context);
void authorize(Standing standing, const CommandTable::Row& row, Context& context,
               const Arguments& args);

// Whether the connection may be one between nodes.
bool may_multiplex(Server& server, const Connection& connection);

}  // namespace ostraca::auth
