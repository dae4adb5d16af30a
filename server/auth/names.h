#pragma once

#include <compare>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "proto/document.h"

namespace ostraca::auth {

inline constexpr std::string_view kAdminDatabase = "admin";
// Where the users are whom a certificate identifies.
inline constexpr std::string_view kExternalDatabase = "$external";

enum class Kind { kUser, kRole };

// "user" or "role": the field that holds the name, in commands and in stored documents.
constexpr std::string_view word_for(Kind kind) { return kind == Kind::kUser ? "user" : "role"; }

// Of a user or a role. Each belongs to a database.
struct Name {
  std::string database;
  std::string name;

  // A string, which is taken to be of `database`, or {user or role, db}. Throws Error(BadValue).
  static Name parse(Kind kind, Value value, std::string_view database);
  // An array of those, without repeats.
  static std::vector<Name> parse_all(Kind kind, DocumentView array, std::string_view database);

  std::string id() const { return database + '.' + name; }    // The stored document's _id.
  std::string text() const { return name + '@' + database; }  // For people.
  Document encode(Kind kind) const { return {{word_for(kind), name}, {"db", database}}; }

  auto operator<=>(const Name&) const = default;
};

Array encode_roles(std::span<const Name> roles);

}  // namespace ostraca::auth
