#include "server/auth/privileges.h"

#include <algorithm>

#include "proto/error.h"
#include "proto/fields.h"
#include "proto/namespace.h"
#include "server/query/pipeline/raw_bucket_name.h"

namespace ostraca::auth {
namespace {

using enum Resource::Kind;

#define OSTRACA_TEXT(name, text, purpose) text,
constexpr std::string_view kActionNames[] = {OSTRACA_ACTIONS(OSTRACA_TEXT)};
#undef OSTRACA_TEXT

// The resources that are written as {name: true}.
constexpr std::pair<std::string_view, Resource::Kind> kFlagResources[] = {
    {"cluster", kCluster}, {"anyResource", kAnything}};

bool is_ordinary_database(std::string_view name) { return name != "config" && name != "local"; }

ActionSet parse_actions(const Fields& privilege, PrivilegeSet::Origin origin) {
  if (privilege.array("actions").empty()) {
    fail(ErrorCode::kBadValue, "A privilege needs at least one action");
  }
  ActionSet actions;
  for (const std::string_view name : privilege.strings("actions")) {
    const auto* known = std::ranges::find(kActionNames, name);
    if (known != std::end(kActionNames)) {
      actions.add({static_cast<Action>(known - kActionNames)});
    } else if (origin == PrivilegeSet::Origin::kCommand) {
      fail(ErrorCode::kBadValue, "There is no action named '{}'", name);
    }
  }
  return actions;
}

Resource parse_resource(const Fields& fields) {
  for (const auto& [name, kind] : kFlagResources) {
    if (!fields.has(name)) continue;
    if (fields.flag(name) && fields.all().count() == 1) return {kind};
    fail(ErrorCode::kBadValue, "A resource with '{0}' must be just {{{0}: true}}", name);
  }
  if (fields.has("system_buckets") && !fields.has("collection")) {
    return {kBuckets, fields.string_or("db", ""), fields.string("system_buckets")};
  }
  if (!fields.has("db") || !fields.has("collection") || fields.has("system_buckets")) {
    fail(ErrorCode::kBadValue, "A resource needs 'db', and 'collection' or 'system_buckets'");
  }
  const std::string_view collection = fields.string("collection");
  if (!collection.empty() && !Namespace::is_valid_collection_name(collection)) {
    fail(ErrorCode::kBadValue, "'{}' is not the name of a collection", collection);
  }
  return Resource::of(fields.string("db"), collection);
}

Document encode_resource(const Resource& resource) {
  for (const auto& [name, kind] : kFlagResources) {
    if (resource.kind == kind) return {{name, true}};
  }
  if (resource.kind == kNamespace) {
    return {{"db", resource.database}, {"collection", resource.collection}};
  }
  return {{"db", resource.database.empty() ? Value() : Value(resource.database)},
          {"system_buckets", resource.collection}};
}

}  // namespace

std::string_view action_name(Action action) {
  return kActionNames[static_cast<std::size_t>(action)];
}

ActionSet::ActionSet(std::initializer_list<Action> actions) {
  for (const Action action : actions) bits_.set(static_cast<std::size_t>(action));
}

Array ActionSet::encode() const {
  Builder out;
  for (std::size_t bit = 0; bit < std::size(kActionNames); ++bit) {
    if (bits_[bit]) out.push(kActionNames[bit]);
  }
  return out.finish_array();
}

Resource Resource::of_full_name(std::string_view name) {
  const std::size_t dot = name.find('.');
  return dot == std::string_view::npos ? of(name) : of(name.substr(0, dot), name.substr(dot + 1));
}

bool Resource::is_system_collection() const {
  return collection.starts_with("system.") ||
         (database == "local" && collection.starts_with("replset."));
}

std::string Resource::text() const {
  if (kind == kCluster) return "the cluster";
  if (database.empty()) return "every database";
  if (collection.empty()) return fmt::format("the database {}", database);
  return fmt::format("{}.{}", database, collection);
}

PrivilegeSet PrivilegeSet::parse(DocumentView array, Origin origin) {
  PrivilegeSet privileges;
  for (const auto& [position, entry] : array) {
    if (!entry.is_document()) Fields(array, "privileges").fail_type(position, entry, "object");
    const Fields fields(entry.as_document(), "privileges");
    const Resource resource = parse_resource(Fields(fields.document("resource"), "resource"));
    privileges.add(resource, parse_actions(fields, origin));
  }
  return privileges;
}

Array PrivilegeSet::encode() const {
  Builder out;
  for (const auto& [key, actions] : grants_) {
    out.push(
        Document{{"resource", encode_resource(resource_of(key))}, {"actions", actions.encode()}});
  }
  return out.finish_array();
}

void PrivilegeSet::add(const Resource& resource, const ActionSet& actions) {
  if (actions.empty()) return;
  grants_[Key(resource.kind, resource.database, resource.collection)].add(actions);
}

void PrivilegeSet::add(const PrivilegeSet& more) {
  for (const auto& [key, actions] : more.grants_) grants_[key].add(actions);
}

void PrivilegeSet::remove(const PrivilegeSet& fewer) {
  for (const auto& [key, actions] : fewer.grants_) {
    const auto held = grants_.find(key);
    if (held == grants_.end()) continue;
    held->second.remove(actions);
    if (held->second.empty()) grants_.erase(held);
  }
}

// Tries each pattern that covers the target, the commonest first.
template <class Predicate>
bool PrivilegeSet::any_grant_on(const Resource& target, Predicate suffices) const {
  const auto under = [&](Resource::Kind kind, std::string_view database = {},
                         std::string_view collection = {}) {
    const auto found = grants_.find(std::tuple(kind, database, collection));
    return found != grants_.end() && suffices(found->second);
  };
  if (target.kind == kCluster) return under(kCluster) || under(kAnything);
  const auto& [kind, database, collection] = target;
  if (!target.is_system_collection()) {
    if (under(kNamespace, database)) return true;
    if (is_ordinary_database(database) && under(kNamespace)) return true;
  }
  if (!collection.empty()) {
    if (under(kNamespace, database, collection) || under(kNamespace, {}, collection)) return true;
  }
  if (collection.starts_with(query::kRawBucketsPrefix)) {
    const std::string_view series = collection.substr(query::kRawBucketsPrefix.size());
    if (under(kBuckets) || under(kBuckets, database)) return true;
    if (under(kBuckets, {}, series) || under(kBuckets, database, series)) return true;
  }
  return under(kAnything);
}

bool PrivilegeSet::allows(Action action, const Resource& target) const {
  return any_grant_on(target, [action](const ActionSet& held) { return held.allows(action); });
}

bool PrivilegeSet::allows_anything_on(const Resource& target) const {
  return any_grant_on(target, [](const ActionSet&) { return true; });
}

bool PrivilegeSet::allows_anything_in(std::string_view database) const {
  return std::ranges::any_of(grants_, [database](const auto& grant) {
    const Resource resource = resource_of(grant.first);
    if (resource.kind == kCluster) return false;
    if (resource.kind == kAnything || resource.database == database) return true;
    return resource.database.empty() && is_ordinary_database(database);
  });
}

}  // namespace ostraca::auth
