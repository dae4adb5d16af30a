#pragma once

#include <string>
#include <vector>

namespace ostraca::auth {

// The secret that a cluster's nodes share, in MongoDB's format: 6 to 1,024 base64 characters, with
// any white space. While the key is being changed, the file is a YAML list of the old and the new.
// Throws Error(InvalidOptions), which names the fault and never shows a key.
std::vector<std::string> read_key_file(const std::string& path);

std::string generate_key();

}  // namespace ostraca::auth
