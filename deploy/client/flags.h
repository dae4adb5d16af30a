#pragma once

#include <string>
#include <string_view>

#include "deploy/arguments.h"
#include "deploy/client/uri.h"

namespace ostraca::deploy {

// For every subcommand that takes a URI.
inline constexpr Flag kClientFlags[] = {
    {"username", "USER", "Log in as this user, as does mongodb://USER@HOST"},
    {"passwordFile", "FILE", "Holds the password; otherwise $OSTRACA_PASSWORD, or a prompt"},
};

// The URI with what the flags add to it. If it has a user, it has a password too. From here
// on, this process's connections use TLS if either asks for that.
Uri complete_uri(std::string_view text, const Arguments& arguments);

// From --passwordFile, the environment or the terminal. Throws Error(InvalidOptions) if none has
// it.
std::string obtain_password(std::string_view user, const Arguments& arguments);

}  // namespace ostraca::deploy
