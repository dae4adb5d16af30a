#pragma once

#include <string>
#include <vector>

#include "deploy/advise/rules.h"

namespace ostraca::deploy::advise {

struct Report {
  std::int64_t databases = 0;
  std::int64_t collections = 0;
  std::int64_t sampled_documents = 0;
  std::int64_t profiled_requests = 0;
  std::vector<Finding> findings;
  std::vector<Gap> gaps;

  // Counts what was examined, and applies the rules.
  void add(const Database& database);

  // Neither holds a control character but the ends of lines.
  std::string to_text() const;
  std::string to_json() const;
};

}  // namespace ostraca::deploy::advise
