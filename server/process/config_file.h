#pragma once

#include <string>
#include <vector>

namespace ostraca {

struct ConfigEntry {
  std::string key;    // A dotted path, such as "net.port".
  std::string value;  // The items of a sequence are joined with commas.
  bool is_sequence = false;
  bool is_null = false;  // Nothing follows the key, which may be that of an empty section.
};

// The leaves of a YAML file, in order, without the empty ones. Throws Error(InvalidOptions).
std::vector<ConfigEntry> read_config_file(const std::string& path);

}  // namespace ostraca
