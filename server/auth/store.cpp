#include "server/auth/store.h"

#include "server/auth/access_control.h"
#include "server/commands/query.h"
#include "server/server.h"

namespace ostraca::auth {

Namespace collection_of(Kind kind) {
  return {kAdminDatabase, kind == Kind::kUser ? "system.users" : "system.roles"};
}

std::vector<Document> read_documents(Server& server, const Namespace& collection,
                                     DocumentView filter, int limit) {
  const Document preference{{"mode", "primaryPreferred"}};
  Connection own{.multiplexed = true};
  Context context(server, own);
  context.read_preference = preference;
  context.secondary_ok = true;
  const Document find{{"find", collection.collection()},
                      {"filter", filter},
                      {"limit", limit},
                      {"$db", collection.database()}};
  const auto query = Query::parse(context, Arguments(find, collection.database()));
  server.node().data().open(context, *query);
  std::vector<Document> documents;
  query::for_each_row(*query->source,
                      [&](const query::Row& row) { documents.emplace_back(row.document); });
  return documents;
}

std::optional<Document> find_stored(Server& server, Kind kind, const Name& name) {
  for (Document& found :
       read_documents(server, collection_of(kind), Document{{"_id", name.id()}})) {
    const bool same = found[word_for(kind)].identical(name.name);
    if (same && found["db"].identical(name.database)) return std::move(found);
  }
  return std::nullopt;
}

Editor::Editor(Server& server)
    : server_(server), turn_(server.access_control().editing()), link_(server) {}

// The applier says so too, but perhaps only after the client has had its reply.
Editor::~Editor() { server_.access_control().forget_users(); }

void Editor::update(const Namespace& collection, DocumentView statement) {
  link_.run(Document{{"update", collection.collection()},
                     {"updates", Array{statement}},
                     {"$db", collection.database()}});
}

void Editor::put(Kind kind, DocumentView document) {
  const auto upsert = [this](const Namespace& collection, DocumentView whole) {
    update(collection,
           Document{{"q", Document{{"_id", whole["_id"]}}}, {"u", whole}, {"upsert", true}});
  };
  // mongorestore takes users only from a dump that says which format they have.
  if (!std::exchange(has_marked_schema_, true)) {
    upsert({kAdminDatabase, "system.version"},
           Document{{"_id", "authSchema"}, {"currentVersion", kSchemaVersion}});
  }
  upsert(collection_of(kind), document);
}

void Editor::amend(Kind kind, DocumentView document, DocumentView changes) {
  Builder out;
  for (const auto& [name, value] : document) {
    out.add(name, changes.has(name) ? changes[name] : value);
  }
  for (const auto& [name, value] : changes) {
    if (!document.has(name)) out.add(name, value);
  }
  put(kind, out.finish_view());
}

std::int64_t Editor::erase(Kind kind, DocumentView filter) {
  const Document reply =
      link_.run(Document{{"delete", collection_of(kind).collection()},
                         {"deletes", Array{Document{{"q", filter}, {"limit", 0}}}},
                         {"$db", kAdminDatabase}});
  return reply["n"].to_long();
}

std::int64_t Editor::erase_roles(DocumentView filter) {
  const Document revocation{{"q", Document{{"roles", Document{{"$elemMatch", filter}}}}},
                            {"u", Document{{"$pull", Document{{"roles", filter}}}}},
                            {"multi", true}};
  for (const Kind holders : {Kind::kUser, Kind::kRole}) update(collection_of(holders), revocation);
  return erase(Kind::kRole, filter);
}

}  // namespace ostraca::auth
