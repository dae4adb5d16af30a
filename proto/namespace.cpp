#include "proto/namespace.h"

#include <algorithm>
#include <cctype>

#include "proto/error.h"

namespace ostraca {
namespace {

constexpr std::size_t kMaxDatabaseNameBytes = 63;
constexpr std::size_t kMaxNamespaceBytes = 255;
constexpr std::string_view kSystemPrefix = "system.";

struct SystemCollection {
  std::string_view database;  // Empty for any.
  std::string_view name;
};
constexpr SystemCollection kSystemCollections[] = {
    {"", "system.js"},        {"", "system.profile"},        {"", "system.views"},
    {"", "system.users"},     {"admin", "system.roles"},     {"admin", "system.version"},
    {"admin", "system.keys"}, {"config", "system.sessions"},
};

bool is_forbidden_in_database_name(char c) {
  return c == '/' || c == '\\' || c == '.' || c == ' ' || c == '"' || c == '\0';
}

// Cursors that belong to no collection have names such as "$cmd.listCollections".
bool is_command_collection(std::string_view name) {
  return name == "$cmd" || name.starts_with("$cmd.");
}

}  // namespace

Namespace::Namespace(std::string_view database, std::string_view collection)
    : full_(database), dot_(database.size()) {
  require_valid_database_name(database);
  if (!is_valid_collection_name(collection)) {
    fail(ErrorCode::kInvalidNamespace,
         "Invalid namespace '{}.{}': a collection's name cannot be empty, start with '.', or hold "
         "'$' or a null character",
         database, collection);
  }
  full_ += '.';
  full_ += collection;
}

bool Namespace::is_valid_collection_name(std::string_view name) {
  return !name.empty() && name.front() != '.' && name.find('\0') == std::string_view::npos &&
         (name.find('$') == std::string_view::npos || is_command_collection(name));
}

Namespace Namespace::parse(std::string_view full) {
  const std::size_t dot = full.find('.');
  if (dot == std::string_view::npos) return {full, ""};
  return {full.substr(0, dot), full.substr(dot + 1)};
}

void Namespace::require_creatable() const {
  if (full_.find('$') != std::string::npos) {
    fail(ErrorCode::kInvalidNamespace, "Invalid namespace, which may not hold a '$': {}", full_);
  }
  if (full_.size() > kMaxNamespaceBytes) {
    fail(ErrorCode::kInvalidNamespace,
         "Fully qualified namespace is too long. Namespace: {} Max: {}", full_, kMaxNamespaceBytes);
  }
  const auto is_this = [this](const SystemCollection& known) {
    return known.name == collection() && (known.database.empty() || known.database == database());
  };
  if (collection().starts_with(kSystemPrefix) &&
      std::ranges::none_of(kSystemCollections, is_this)) {
    fail(ErrorCode::kInvalidNamespace, "Invalid system namespace: {}", full_);
  }
}

void require_valid_database_name(std::string_view name) {
  if (name.size() > kMaxDatabaseNameBytes) {
    fail(ErrorCode::kInvalidNamespace, "db name must be at most {} characters, found: {}",
         kMaxDatabaseNameBytes, name.size());
  }
  if (name.empty() || std::ranges::any_of(name, is_forbidden_in_database_name)) {
    fail(ErrorCode::kInvalidNamespace, "Invalid database name: '{}'", name);
  }
}

std::string fold_case(std::string_view name) {
  std::string folded(name);
  for (char& letter : folded) {
    letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  }
  return folded;
}

bool is_internal_database(std::string_view name) {
  return name == "admin" || name == "config" || name == "local";
}

}  // namespace ostraca
