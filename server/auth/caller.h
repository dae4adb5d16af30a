#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "server/auth/names.h"

namespace ostraca::auth {

// Whom a command runs for, in a form that a router passes on to the shards. It refers to bytes that
// describe() made. There is nobody without access control, and for a node's own commands.
class Caller {
 public:
  explicit Caller(DocumentView description) : description_(description) {}

  static Document describe(const Name& user, std::span<const Name> roles);
  // Of the command that this task is running.
  static Caller current();

  bool is_nobody() const { return uid().empty(); }
  std::string_view uid() const;
  Name name() const;
  DocumentView roles() const;  // The array $$USER_ROLES.
  DocumentView description() const { return description_; }
  // {_id: {id, uid}, user}: one of the caller's sessions, as its client knows it.
  Document label_session(Value lsid) const;

 private:
  DocumentView description_;
};

// MongoDB's digest of a user's name, the `uid` of a session.
std::string uid_of(const Name& user);
std::vector<std::string> uids_of(std::span<const DocumentView> users);  // Each is {user, db}.

// The uid with which MongoDB shows a session that has no user.
std::string_view anonymous_uid();

// Each user has a range of session ids, and the id that a client chooses is mapped into it. So
// nobody can name another's session, and no node has to remember whose a session is. An id in the
// range maps to itself, as does any id when the uid is empty.
Uuid scope_session(const Uuid& id, std::string_view uid);
bool owns_session(std::string_view uid, const Uuid& scoped);

}  // namespace ostraca::auth
