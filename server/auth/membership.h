#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "server/auth/user.h"
#include "server/process/options.h"

// How nodes know each other: by a key that they share, or by their certificates.
namespace ostraca::auth {

// The user as whom a node logs in, with the key as its password.
Name node_user_name();

// From now on this process's calls to nodes log in first. Each key is tried in turn.
void log_in_to_nodes_with(const std::vector<std::string>& keys);
void log_in_to_nodes_with_certificate();

class Membership {
 public:
  // Reads the key file, and has this process log in to other nodes. Throws Error(InvalidOptions).
  explicit Membership(const Options& options);

  const std::shared_ptr<const User>& node_user() const { return node_user_; }
  // Whether a certificate with this subject is a node's: it has the same O, OU and DC as our own.
  bool includes(std::string_view subject) const;

 private:
  std::shared_ptr<const User> node_user_;
  bool accepts_certificates_;
};

}  // namespace ostraca::auth
