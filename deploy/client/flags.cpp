#include "deploy/client/flags.h"

#include <unistd.h>

#include <cstdlib>

#include "deploy/tls.h"
#include "proto/error.h"
#include "server/auth/mechanism.h"
#include "server/process/files.h"

namespace ostraca::deploy {

std::string obtain_password(std::string_view user, const Arguments& arguments) {
  if (const std::optional<std::string> path = arguments.text("passwordFile")) {
    const std::optional<std::string> text = read_file(*path);
    if (!text) fail(ErrorCode::kInvalidOptions, "--passwordFile: there is no file {}", *path);
    return text->substr(0, text->find_first_of("\r\n"));
  }
  if (const char* given = std::getenv("OSTRACA_PASSWORD")) return given;
  const std::string prompt = fmt::format("Password of {}: ", user);
  const char* typed = ::isatty(STDIN_FILENO) == 1 ? ::getpass(prompt.c_str()) : nullptr;
  if (typed == nullptr) {
    fail(ErrorCode::kInvalidOptions, "{} needs a password: use --passwordFile or $OSTRACA_PASSWORD",
         user);
  }
  return typed;
}

Uri complete_uri(std::string_view text, const Arguments& arguments) {
  Uri uri = Uri::parse(text);
  if (const std::optional<std::string> user = arguments.text("username")) {
    if (!uri.user.empty()) fail(ErrorCode::kInvalidOptions, "the URI already names a user");
    uri.user = *user;
  }
  if (arguments.has("passwordFile") && (uri.user.empty() || uri.password)) {
    fail(ErrorCode::kInvalidOptions, "--passwordFile needs a user, and a URI with no password");
  }
  const bool has_password = auth::find_mechanism(uri.auth_mechanism) != auth::Mechanism::kX509;
  if (!uri.user.empty() && !uri.password && has_password)
    uri.password = obtain_password(uri.user, arguments);
  use_client_tls(uri, arguments);
  return uri;
}

}  // namespace ostraca::deploy
