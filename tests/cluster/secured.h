#pragma once

#include <string>

#include "tests/cluster/fixtures.h"

// Deployments with access control. Their own clients log in with the nodes' key.
namespace ostraca::test {

inline constexpr const char* kPassword = "pencil-7f3a";

class KeyFile {
 public:
  static constexpr const char* kKey = "TestKeyOfTheNodes";

  explicit KeyFile(const std::string& text = kKey);

  const std::string& path() const { return path_; }
  Programs programs() const;

 private:
  TemporaryFolder folder_;
  std::string path_;
};

// One config server, two shards of one member, and two routers.
struct SecuredCluster {
  KeyFile key;
  Cluster cluster{{.routers = 2}, key.programs()};
  Client owner = cluster.router().client();
};

// The users are admin's, and have kPassword. `roles` is JSON.
void create_user(Client& owner, const std::string& name, const std::string& roles);
Client log_in(const Server& server, const std::string& name, const std::string& options = {});
Client stranger_at(const Server& server);

// Of the reply to a command in JSON.
ErrorCode code_of(Client& client, const std::string& database, const std::string& command);

}  // namespace ostraca::test
