#pragma once

#include <optional>
#include <string>

// Each returns the program's exit code, or throws Error.
namespace ostraca::deploy {

struct Arguments {
  std::string folder;  // Absolute.
  std::optional<int> port;
  std::optional<int> shards;
  std::optional<int> members;
};

int run_up(const Arguments& arguments);
int run_status(const Arguments& arguments);
int run_down(const Arguments& arguments);

}  // namespace ostraca::deploy
