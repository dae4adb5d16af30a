#include <set>

#include "server/auth/management.h"
#include "server/auth/store.h"

// mongorestore loads a dump's users and roles into two collections of its own, and then has the
// server take them over.
namespace ostraca::auth {
namespace {

struct Part {
  Kind kind;
  std::string_view field;  // Names the collection that holds the dump's; empty for none.
  Action create;
  Action drop;
};

// Roles go first, so that no user is seen without them.
constexpr Part kParts[] = {
    {Kind::kRole, "tempRolesCollection", Action::kCreateRole, Action::kDropRole},
    {Kind::kUser, "tempUsersCollection", Action::kCreateUser, Action::kDropUser},
};

// An empty `db` stands for all databases.
Document filter_of(const Arguments& args) {
  const std::string_view database = args.string("db");
  return database.empty() ? Document() : Document{{"db", database}};
}

// With `drop`, the dump's replace all that are here; without, those that are here stay.
void merge(Server& server, Editor& editor, const Part& part, const Arguments& args) {
  const Document filter = filter_of(args);
  const bool replaces = args.flag("drop");
  std::set<std::string> untouched;
  for (const Document& stored : read_documents(server, collection_of(part.kind), filter)) {
    untouched.emplace(Fields(stored, "stored").string("_id"));
  }
  const Namespace source = Namespace::parse(args.string(part.field));
  for (const Document& dumped : read_documents(server, source, filter)) {
    const std::string id = Name::parse(part.kind, dumped, {}).id();
    const bool exists = untouched.erase(id) != 0;
    if (replaces || !exists) editor.amend(part.kind, dumped, Document{{"_id", id}});
  }
  if (!replaces) return;
  for (const std::string& id : untouched) editor.erase(part.kind, Document{{"_id", id}});
}

Document run_merge(Server& server, Context&, const Arguments& args) {
  Editor editor(server);
  bool has_merged = false;
  for (const Part& part : kParts) {
    if (args.string_or(part.field, "").empty()) continue;
    merge(server, editor, part, args);
    has_merged = true;
  }
  if (!has_merged) fail(ErrorCode::kBadValue, "Name a collection of users or one of roles");
  return {};
}

void may_merge(const Clearance& clearance, const Arguments& args) {
  const Resource everywhere = Resource::any_database();
  clearance.require(Action::kGrantRole, everywhere);
  clearance.require(Action::kRevokeRole, everywhere);
  for (const Part& part : kParts) {
    clearance.require(part.create, everywhere);
    if (args.flag("drop")) clearance.require(part.drop, everywhere);
    const std::string_view source = args.string_or(part.field, "");
    if (!source.empty()) clearance.require(Action::kFind, Resource::of_full_name(source));
  }
}

constexpr Field kMergeFields[] = {{"tempUsersCollection", FieldType::kString},
                                  {"tempRolesCollection", FieldType::kString},
                                  {"db", FieldType::kString, true},
                                  {"drop", FieldType::kFlag}};

constexpr Command<Server> kCommands[] = {
    {.name = "_mergeAuthzCollections",
     .help = "Takes over the users and roles of a dump.",
     .privilege = {Action::kCreateUser, Scope::kCluster, may_merge},
     .access = Access::kWrite,
     .fields = kMergeFields,
     .run = run_merge},
};

}  // namespace

std::span<const Command<Server>> restoring_commands() { return kCommands; }

}  // namespace ostraca::auth
