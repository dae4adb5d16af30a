#pragma once

#include <bitset>
#include <initializer_list>
#include <map>
#include <string>
#include <string_view>
#include <tuple>

#include "proto/document.h"
#include "server/auth/action.h"

namespace ostraca::auth {

std::string_view action_name(Action action);

class ActionSet {
 public:
  ActionSet() = default;
  ActionSet(std::initializer_list<Action> actions);

  bool allows(Action action) const { return holds(action) || holds(Action::kAnyAction); }
  bool empty() const { return bits_.none(); }
  void add(const ActionSet& more) { bits_ |= more.bits_; }
  void remove(const ActionSet& fewer) { bits_ &= ~fewer.bits_; }
  Array encode() const;

 private:
  bool holds(Action action) const { return bits_[static_cast<std::size_t>(action)]; }

  std::bitset<static_cast<std::size_t>(Action::kAnyUser) + 1> bits_;
};

// What a command touches, or what a privilege covers. It refers to the names that it is given.
struct Resource {
  enum class Kind {
    kAnything,
    kCluster,
    // In a privilege, an empty name stands for any: any database but config and local, and any
    // collection but the system's.
    kNamespace,
    kBuckets,  // Likewise, for the buckets of time-series collections.
  };

  Kind kind = Kind::kNamespace;
  std::string_view database;
  std::string_view collection;

  static constexpr Resource cluster() { return {Kind::kCluster}; }
  static constexpr Resource any_database() { return {}; }
  static constexpr Resource of(std::string_view database, std::string_view collection = {}) {
    return {Kind::kNamespace, database, collection};
  }
  // "database.collection", or a database alone.
  static Resource of_full_name(std::string_view name);

  bool is_system_collection() const;
  std::string text() const;
};

// What a role grants, or all of a user's roles together.
class PrivilegeSet {
 public:
  enum class Origin { kCommand, kStore };  // A stored role may name actions of a later version.
  // An array of {resource, actions}. Throws Error.
  static PrivilegeSet parse(DocumentView array, Origin origin);
  Array encode() const;

  void add(const Resource& resource, const ActionSet& actions);
  void add(const PrivilegeSet& more);
  void remove(const PrivilegeSet& fewer);  // Only where the resources are the same.

  bool allows(Action action, const Resource& target) const;
  bool allows_anything_on(const Resource& target) const;
  // On the database, or on any of its collections.
  bool allows_anything_in(std::string_view database) const;

  template <class Visit>
  void for_each_resource(Visit visit) const {
    for (const auto& [key, actions] : grants_) visit(resource_of(key));
  }

 private:
  using Key = std::tuple<Resource::Kind, std::string, std::string>;

  static Resource resource_of(const Key& key) { return std::make_from_tuple<Resource>(key); }
  template <class Predicate>
  bool any_grant_on(const Resource& target, Predicate suffices) const;

  std::map<Key, ActionSet, std::less<>> grants_;
};

}  // namespace ostraca::auth
