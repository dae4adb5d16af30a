#pragma once

#include <string_view>

// How routers learn that users have changed: each keeps one such command waiting on the config
// servers' primary. {_awaitUserChange: version} is answered with {version} once that is another, or
// after a few seconds. Versions can only be compared for equality.
namespace ostraca::auth {

inline constexpr std::string_view kAwaitUserChange = "_awaitUserChange";

}  // namespace ostraca::auth
