#pragma once

#include <string_view>

namespace ostraca {

// For a name that has no row: throws Error(CommandNotSupported) if it is one of MongoDB's commands
// that Ostraca does without, and otherwise Error(CommandNotFound).
[[noreturn]] void refuse_command(std::string_view name);

}  // namespace ostraca
