#include "deploy/access.h"

#include <algorithm>

#include "deploy/client/client.h"
#include "deploy/client/flags.h"
#include "deploy/processes.h"
#include "deploy/talk.h"
#include "proto/error.h"
#include "proto/fields.h"
#include "server/auth/key_file.h"
#include "server/auth/membership.h"

namespace ostraca::deploy {
namespace {

std::string key_path(const Layout& layout) { return layout.folder + "/cluster.key"; }

void create_key(const Layout& layout) {
  const auto is_running = [](const Node& node) { return running_pid(node).has_value(); };
  if (std::ranges::any_of(layout.nodes(), is_running)) {
    fail(ErrorCode::kInvalidOptions, "--auth can be added only after `ostraca down`");
  }
  replace_file(key_path(layout), auth::generate_key() + "\n");
}

bool has_users(const Uri& owner) {
  bool found = false;
  run_in_fiber([&] {
    const Document count{{"count", "system.users"}, {"limit", 1}};
    found = Client(owner).insist("admin", count)["n"].truthy();
  });
  return found;
}

}  // namespace

bool is_secured(const Layout& layout) { return path_exists(key_path(layout)); }

void prepare_key(const Layout& layout, const Arguments& arguments) {
  if (arguments.has("auth") && !is_secured(layout)) create_key(layout);
  if (is_secured(layout)) auth::log_in_to_nodes_with(auth::read_key_file(key_path(layout)));
}

// The key makes the first user, so the exception would only let this machine's other accounts into
// the shards, which have no users of their own.
std::vector<std::string> access_flags(const Layout& layout) {
  if (!is_secured(layout)) return {};
  return {"--keyFile", key_path(layout), "--setParameter", "enableLocalhostAuthBypass=false"};
}

Uri owner_uri(const Layout& layout) {
  const Uri uri = Uri::parse(layout.uri());
  return is_secured(layout) ? with_node_login(uri, key_path(layout)) : uri;
}

Uri with_node_login(Uri uri, const std::string& key_file) {
  const auth::Name user = auth::node_user_name();
  uri.user = user.name;
  uri.auth_source = user.database;
  uri.auth_mechanism = auth::name_of(auth::Mechanism::kScramSha256);
  uri.password = auth::read_key_file(key_file).front();
  return uri;
}

void refuse_first_user_flags(const Arguments& arguments, std::string_view needed) {
  for (const Flag& flag : kFirstUserFlags) {
    if (arguments.has(flag.name))
      fail(ErrorCode::kInvalidOptions, "--{} needs {}", flag.name, needed);
  }
}

FirstUser::FirstUser(const Arguments& arguments)
    : arguments_(arguments), name_(arguments.text("username").value_or("admin")) {}

void FirstUser::ask_for_password() {
  password_ = obtain_password(name_, arguments_);
  // Refuses one that no user can have.
  auth::prepare_password(auth::Mechanism::kScramSha256, name_, *password_);
}

std::string FirstUser::ensure(const Layout& layout) {
  return is_secured(layout) ? ensure(owner_uri(layout)) : "";
}

std::string FirstUser::ensure(const Uri& owner) {
  if (has_users(owner)) return "USER";
  if (!password_) ask_for_password();
  run_in_fiber([&] {
    const Document create{{"createUser", name_}, {"pwd", *password_}, {"roles", Array{"root"}}};
    Client(owner).run("admin", create);
  });
  fmt::print("Created the user {}, with the role root.\n", name_);
  return name_;
}

}  // namespace ostraca::deploy
