#pragma once

#include <map>
#include <string>
#include <vector>

#include "tests/bench/survey/case.h"

namespace ostraca::test {

// How one system did in the survey, by the names of cases.
struct Findings {
  std::string system;
  bool is_ostraca = false;
  std::map<std::string, Outcome> outcomes;
  std::map<std::string, std::string> failures;
};

// Prints Markdown, the worst ratio first. Returns whether nothing failed and all answers agree.
bool print_findings(const std::vector<Case>& cases, const std::vector<Findings>& systems);

}  // namespace ostraca::test
