#include "server/auth/names.h"

#include <set>

#include "proto/error.h"
#include "proto/namespace.h"

namespace ostraca::auth {

Name Name::parse(Kind kind, Value value, std::string_view database) {
  const std::string_view word = word_for(kind);
  if (value.is_document()) {
    const Value given_database = value.as_document()["db"];
    value = value.as_document()[word];
    if (!value.is_string() || !given_database.is_string()) {
      fail(ErrorCode::kBadValue, "The name of a {0} needs the strings '{0}' and 'db'", word);
    }
    database = given_database.as_string();
  }
  if (!value.is_string()) {
    fail(ErrorCode::kBadValue, "The name of a {} is a string or an object", word);
  }
  // With a dot in a database's name, two names could share an id.
  require_valid_database_name(database);
  return {std::string(database), std::string(value.as_string())};
}

std::vector<Name> Name::parse_all(Kind kind, DocumentView array, std::string_view database) {
  std::vector<Name> names;
  std::set<Name> seen;
  for (const Element& element : array) {
    Name name = parse(kind, element.value, database);
    if (seen.insert(name).second) names.push_back(std::move(name));
  }
  return names;
}

Array encode_roles(std::span<const Name> roles) {
  Builder out;
  for (const Name& role : roles) out.push(role.encode(Kind::kRole));
  return out.finish_array();
}

}  // namespace ostraca::auth
