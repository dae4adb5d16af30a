#pragma once

#include <map>
#include <random>
#include <string>
#include <vector>

#include "proto/document.h"

namespace ostraca::test {

// Makes seeded documents from the rules of a text file; cases.grammar describes the notation.
class Grammar {
 public:
  explicit Grammar(const std::string& path);

  void seed(std::uint64_t seed) { random_.seed(seed); }
  // Of fields with one name, only the first is kept.
  Document generate(const std::string& rule);

 private:
  void expand(std::string& out, const std::string& rule, int depth);

  // An alternative stands there as many times as its weight.
  std::map<std::string, std::vector<std::string>> rules_;
  std::mt19937_64 random_;
};

}  // namespace ostraca::test
