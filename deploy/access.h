#pragma once

#include <optional>
#include <string>
#include <vector>

#include "deploy/arguments.h"
#include "deploy/client/uri.h"
#include "deploy/layout.h"

// Access control for a cluster on this machine. It is on if the cluster's folder has a key file.
namespace ostraca::deploy {

inline constexpr Flag kAccessFlags[] = {
    {"auth", "", "From now on demand a login; makes the nodes' key, and a first user if need be"},
};
inline constexpr Flag kFirstUserFlags[] = {
    {"username", "USER", "The first user's name (admin)"},
    {"passwordFile", "FILE",
     "Holds that user's password; otherwise $OSTRACA_PASSWORD, or a prompt"},
};

bool is_secured(const Layout& layout);

// Makes the key if --auth asks for it, and has this program call the nodes as one of them.
void prepare_key(const Layout& layout, const Arguments& arguments);
std::vector<std::string> access_flags(const Layout& layout);  // For every node.
Uri owner_uri(const Layout& layout);  // Logs in with the key, if there is one.

Uri with_node_login(Uri uri, const std::string& key_file);

// Throws if one of kFirstUserFlags is given, since without `needed` it would have no effect.
void refuse_first_user_flags(const Arguments& arguments, std::string_view needed);

// Gives a secured cluster that has no users one with the role root.
class FirstUser {
 public:
  explicit FirstUser(const Arguments& arguments);

  void ask_for_password();  // Otherwise ensure() does, if it needs one.
  // The cluster must be running. Returns the name to show in a sample login.
  std::string ensure(const Layout& layout);
  std::string ensure(const Uri& owner);

 private:
  const Arguments& arguments_;
  std::string name_;
  std::optional<std::string> password_;
};

}  // namespace ostraca::deploy
