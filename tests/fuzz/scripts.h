#pragma once

#include <vector>

#include "proto/document.h"

namespace ostraca::fuzz {

// To be run in order, in an empty database.
using Commands = std::vector<Document>;

// The .test files of tests/query, and seeds.test.
std::vector<Commands> written_scripts();
// Those, and cases of tests/query's grammar. They are the same every time.
std::vector<Commands> all_scripts();

}  // namespace ostraca::fuzz
