#pragma once

#include <span>
#include <string_view>

namespace ostraca::router {

struct Asset {
  std::string_view name;
  std::string_view bytes;
};

// The files of assets/, which cmake/embed.cmake builds into the program.
std::span<const Asset> dashboard_assets();

}  // namespace ostraca::router
