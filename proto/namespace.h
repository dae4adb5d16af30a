#pragma once

#include <compare>
#include <string>
#include <string_view>

namespace ostraca {

// "database.collection". The constructors throw Error(InvalidNamespace) for a name that MongoDB
// would refuse to read from.
class Namespace {
 public:
  Namespace() = default;
  Namespace(std::string_view database, std::string_view collection);
  static Namespace parse(std::string_view full);
  static bool is_valid_collection_name(std::string_view name);

  const std::string& full() const { return full_; }
  std::string_view database() const { return std::string_view(full_).substr(0, dot_); }
  std::string_view collection() const { return std::string_view(full_).substr(dot_ + 1); }

  // Throws unless a collection of this name may be created.
  void require_creatable() const;

  auto operator<=>(const Namespace&) const = default;

 private:
  std::string full_ = ".";
  std::size_t dot_ = 0;
};

void require_valid_database_name(std::string_view name);

// The spelling that all of a database name's case variants share.
std::string fold_case(std::string_view name);

// admin and config live on the config servers, and local on each member.
bool is_internal_database(std::string_view name);

}  // namespace ostraca
