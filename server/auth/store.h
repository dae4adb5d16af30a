#pragma once

#include <mutex>
#include <optional>
#include <vector>

#include "proto/namespace.h"
#include "server/auth/names.h"
#include "server/commands/primary_link.h"
#include "server/net/sync.h"

// Users and roles are documents in MongoDB's format, in two collections of admin: a cluster's on
// the config servers, and each replica set's own on that set. Call all this from fibers.
namespace ostraca::auth {

Namespace collection_of(Kind kind);

// A member reads its own copy, in whatever state it is, and a router asks the config servers.
std::vector<Document> read_documents(Server& server, const Namespace& collection,
                                     DocumentView filter, int limit = 0);
std::optional<Document> find_stored(Server& server, Kind kind, const Name& name);

// Changes them on a primary. One exists at a time, so what is read meanwhile stays true.
class Editor {
 public:
  explicit Editor(Server& server);
  ~Editor();
  Editor(const Editor&) = delete;
  Editor& operator=(const Editor&) = delete;

  void put(Kind kind, DocumentView document);  // Adds it, or replaces the one with its _id.
  // The same, after setting the fields of `changes`.
  void amend(Kind kind, DocumentView document, DocumentView changes);
  std::int64_t erase(Kind kind, DocumentView filter);
  // Takes the roles that match from all who hold them, before erasing them. So after a crash
  // between the steps, nobody holds a role that is gone and might be made anew.
  std::int64_t erase_roles(DocumentView filter);

 private:
  void update(const Namespace& collection, DocumentView statement);

  Server& server_;
  std::lock_guard<net::Mutex> turn_;
  PrimaryLink link_;
  bool has_marked_schema_ = false;
};

inline constexpr int kSchemaVersion = 5;

}  // namespace ostraca::auth
