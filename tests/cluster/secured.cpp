#include "tests/cluster/secured.h"

#include <sys/stat.h>

namespace ostraca::test {

KeyFile::KeyFile(const std::string& text) : path_(folder_.path() + "/key") {
  write_file(path_, text);
  ::chmod(path_.c_str(), S_IRUSR | S_IWUSR);
}

Programs KeyFile::programs() const {
  Programs made = Programs::under_test();
  made.flags_of_next = [path = path_] { return Flags{"--keyFile", path}; };
  made.client_login = fmt::format("__system:{}@", kKey);
  made.client_options = "authSource=local&authMechanism=SCRAM-SHA-256";
  return made;
}

void create_user(Client& owner, const std::string& name, const std::string& roles) {
  owner.admin(parse_json(
      fmt::format(R"({{"createUser": "{}", "pwd": "{}", "roles": {}}})", name, kPassword, roles)));
}

Client log_in(const Server& server, const std::string& name, const std::string& options) {
  return Client::direct(fmt::format("{}:{}@{}", name, kPassword, server.address()), options);
}

Client stranger_at(const Server& server) { return Client::direct(server.address()); }

ErrorCode code_of(Client& client, const std::string& database, const std::string& command) {
  return reply_code(
      client.try_run(database, parse_json(command), ReadPreference::kPrimaryPreferred));
}

}  // namespace ostraca::test
