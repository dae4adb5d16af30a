#include <algorithm>

#include "proto/limits.h"
#include "server/auth/builtin_roles.h"
#include "server/auth/management.h"
#include "server/auth/store.h"
#include "server/auth/user.h"
#include "server/commands/query.h"
#include "server/query/match/filter.h"

namespace ostraca::auth {
namespace {

constexpr std::string_view kShowRestrictions = "showAuthenticationRestrictions";

// Whom usersInfo or rolesInfo asks about.
struct Selection {
  enum class Breadth { kNamed, kDatabase, kAllDatabases };

  Selection(Kind kind, const Arguments& args) {
    const Value subject = args.subject();
    if (subject.to_exact_long() == 1) {
      breadth = Breadth::kDatabase;
    } else if (kind == Kind::kUser && subject.is_document() &&
               subject.as_document()["forAllDBs"].truthy()) {
      breadth = Breadth::kAllDatabases;
    } else if (subject.is_array()) {
      names = Name::parse_all(kind, subject.as_document(), args.database());
    } else {
      names = {Name::parse(kind, subject, args.database())};
    }
  }

  Breadth breadth = Breadth::kNamed;
  std::vector<Name> names;
};

using enum Selection::Breadth;

Array encode_restrictions(std::span<const Array> all) {
  Builder out;
  for (const Array& restrictions : all) out.push(restrictions);
  return out.finish_array();
}

void push_bounded(Builder& out, DocumentView entry) {
  if (out.push(entry).byte_size() <= kMaxDocumentBytes) return;
  fail(ErrorCode::kBSONObjectTooLarge, "There are too many for one reply; ask for fewer");
}

std::vector<Document> selected_users(Server& server, const Selection& selection,
                                     const Arguments& args) {
  if (selection.breadth == kAllDatabases) {
    return read_documents(server, collection_of(Kind::kUser), {});
  }
  if (selection.breadth == kDatabase) {
    return read_documents(server, collection_of(Kind::kUser), Document{{"db", args.database()}});
  }
  if (selection.names.empty()) fail(ErrorCode::kBadValue, "The list of users is empty");
  std::vector<Document> users;
  for (const Name& name : selection.names) {
    if (auto stored = find_stored(server, Kind::kUser, name)) users.push_back(std::move(*stored));
  }
  return users;
}

bool wants_inherited(const Arguments& args) {
  return args.flag("showPrivileges") || args.flag(kShowRestrictions);
}

Document describe_user(RoleGraph& graph, DocumentView stored, const Arguments& args) {
  Builder out;
  for (const auto& [name, value] : stored) {
    const bool hidden = name == kRestrictionsField ||
                        (name == "credentials" && !args.flag("showCredentials")) ||
                        (name == "customData" && !args.flag("showCustomData", true));
    if (!hidden) out.add(name, value);
  }
  out.open_array("mechanisms");
  for (const Element& credential : Fields(stored, "user").document_or_empty("credentials")) {
    out.push(credential.name);
  }
  out.close();
  if (args.flag(kShowRestrictions)) {
    out.add(kRestrictionsField, Value::array(restrictions_in(stored)));
  }
  if (!wants_inherited(args)) return out.finish();
  const Grants grants = graph.resolve(roles_in(stored));
  out.add("inheritedRoles", encode_roles(grants.roles));
  out.add("inheritedPrivileges", grants.privileges.encode());
  out.add("inheritedAuthenticationRestrictions", encode_restrictions(grants.restrictions));
  return out.finish();
}

Document run_users_info(Server& server, Context& context, const Arguments& args) {
  const Selection selection(Kind::kUser, args);
  if (wants_inherited(args) && (selection.breadth != kNamed || args.has("filter"))) {
    fail(ErrorCode::kIllegalOperation, "Privileges and restrictions are shown only by name");
  }
  query::Environment environment;
  prepare_environment(environment, command_time(context), {}, {});
  const query::Filter filter = query::parse_filter(args.document_or_empty("filter"), environment);
  std::vector<Document> users = selected_users(server, selection, args);
  std::ranges::sort(users, {}, [](const Document& user) {
    return std::pair(user["user"].bytes(), user["db"].bytes());
  });
  RoleGraph graph(server);
  Builder out;
  out.open_array("users");
  for (const Document& stored : users) {
    const Document described = describe_user(graph, stored, args);
    if (filter.matches(described)) push_bounded(out, described);
  }
  return out.close().finish();
}

std::vector<Name> selected_roles(Server& server, const Arguments& args) {
  Selection selection(Kind::kRole, args);
  if (selection.breadth == kNamed) return std::move(selection.names);
  std::vector<Name> names;
  if (args.flag("showBuiltinRoles")) names = builtin_roles_of(args.database());
  const Document of_database{{"db", args.database()}};
  for (const Document& stored : read_documents(server, collection_of(Kind::kRole), of_database)) {
    names.push_back(Name::parse(Kind::kRole, stored, {}));
  }
  return names;
}

Document describe_role(RoleGraph& graph, const Name& name, const Arguments& args) {
  const Role& role = graph.require(name);
  const bool shows_privileges = args.flag("showPrivileges");
  const bool shows_restrictions = args.flag(kShowRestrictions);
  Builder out;
  out.add("_id", role.stored["_id"]).add_all(name.encode(Kind::kRole));
  if (shows_privileges) out.add("privileges", role.privileges.encode());
  out.add("roles", encode_roles(role.roles));
  if (shows_restrictions) {
    const auto own = Array(Document(restrictions_in(role.stored)));
    out.add(kRestrictionsField, own.view().empty() ? Array() : encode_restrictions({&own, 1}));
  }
  const Grants grants = graph.resolve({&name, 1});
  out.add("inheritedRoles", encode_roles(without(grants.roles, {&name, 1})));
  if (shows_privileges) out.add("inheritedPrivileges", grants.privileges.encode());
  if (shows_restrictions) {
    out.add("inheritedAuthenticationRestrictions", encode_restrictions(grants.restrictions));
  }
  return out.add("isBuiltin", role.stored.empty()).finish();
}

// What a user with just these roles would have.
Document describe_as_user(RoleGraph& graph, std::span<const Name> roles) {
  const Grants grants = graph.resolve(roles);
  return {{"userFragment", Document{{"roles", encode_roles(roles)},
                                    {"inheritedRoles", encode_roles(grants.roles)},
                                    {"inheritedPrivileges", grants.privileges.encode()}}}};
}

Document run_roles_info(Server& server, Context&, const Arguments& args) {
  const std::vector<Name> names = selected_roles(server, args);
  RoleGraph graph(server);
  if (const Value form = args["showPrivileges"]; form.is_string()) {
    if (form.identical("asUserFragment")) return describe_as_user(graph, names);
    fail(ErrorCode::kBadValue, "showPrivileges is a boolean or \"asUserFragment\"");
  }
  Builder out;
  out.open_array("roles");
  for (const Name& name : names) {
    if (graph.find(name) != nullptr) push_bounded(out, describe_role(graph, name, args));
  }
  return out.close().finish();
}

// Users may see themselves, and the roles that they hold.
template <Kind kKind, Action kAction>
void may_view(const Clearance& clearance, const Arguments& args) {
  const Selection selection(kKind, args);
  if (selection.breadth == kAllDatabases) clearance.require(kAction, Resource::cluster());
  if (selection.breadth == kDatabase) clearance.require(kAction, Resource::of(args.database()));
  const User& user = *clearance.user();
  for (const Name& name : selection.names) {
    const bool is_own =
        kKind == Kind::kUser ? name == user.name : std::ranges::count(user.direct_roles, name) != 0;
    if (!is_own) clearance.require(kAction, Resource::of(name.database));
  }
}

constexpr Field kUsersInfoFields[] = {{"showCredentials", FieldType::kFlag},
                                      {"showCustomData", FieldType::kFlag},
                                      {"showPrivileges", FieldType::kFlag},
                                      {kShowRestrictions, FieldType::kFlag},
                                      {"filter", FieldType::kDocument}};
constexpr Field kRolesInfoFields[] = {{"showPrivileges"},
                                      {"showBuiltinRoles", FieldType::kFlag},
                                      {kShowRestrictions, FieldType::kFlag}};

constexpr Privilege kViewUsers{Action::kViewUser, Scope::kDatabase,
                               may_view<Kind::kUser, Action::kViewUser>};
constexpr Privilege kViewRoles{Action::kViewRole, Scope::kDatabase,
                               may_view<Kind::kRole, Action::kViewRole>};

constexpr Command<Server> kCommands[] = {
    {"usersInfo", "Describes users.", kViewUsers, Access::kRead, kUsersInfoFields, run_users_info},
    {"rolesInfo", "Describes roles.", kViewRoles, Access::kRead, kRolesInfoFields, run_roles_info},
};

}  // namespace

std::span<const Command<Server>> listing_commands() { return kCommands; }

}  // namespace ostraca::auth
