#include "deploy/advise/rules.h"

#include <fmt/core.h>

#include <algorithm>

#include "deploy/advise/shell_text.h"
#include "server/query/expression/utf8.h"

namespace ostraca::deploy::advise {
namespace {

// With a database's name and a number, it is within the 235 bytes of a sharded namespace.
constexpr std::size_t kMaxNameBytes = 160;

struct Rule {
  std::string_view name;
  void (*find)(const Subject&);
};

constexpr Rule kRules[] = {
    {"unbounded-array", find_unbounded_arrays},  {"large-document", find_large_documents},
    {"document-per-reading", find_readings},     {"collection-family", find_families},
    {"repeated-group", find_repeated_groups},    {"repeated-lookup", find_repeated_lookups},
    {"collection-scan", find_collection_scans},  {"in-memory-sort", find_memory_sorts},
    {"redundant-index", find_redundant_indexes}, {"unused-index", find_unused_indexes},
    {"shard-key-few-values", find_coarse_key},   {"shard-key-skewed", find_skewed_key},
    {"shard-key-monotonic", find_monotonic_key}, {"broadcast-queries", find_broadcasts},
};

}  // namespace

std::string Subject::handle() const { return collection_handle(database.name, collection.name); }

std::string Subject::claim_name(std::string_view wanted) const {
  std::size_t size = std::min(wanted.size(), kMaxNameBytes);
  while (!query::utf8::starts_character(wanted, size)) --size;
  std::string base(wanted.substr(0, size));
  std::ranges::replace_if(base, [](char c) { return c == '$' || c == '\0' || c == '.'; }, '_');
  std::string name = base;
  for (int number = 2; !names.insert(name).second; ++number)
    name = fmt::format("{}_{}", base, number);
  return name;
}

std::vector<Finding> advise(const Database& database, std::vector<Gap>& gaps) {
  std::set<std::string> names;
  for (const auto& [name, collection] : database.collections) names.insert(name);
  for (const auto& [name, view] : database.views) names.insert(name);

  std::vector<Finding> findings;
  for (const Rule& rule : kRules) {
    for (const auto& [name, collection] : database.collections) {
      const std::size_t before = findings.size();
      rule.find({database, collection, findings, gaps, names});
      for (Finding& finding : std::span(findings).subspan(before)) {
        finding.rule = rule.name;
        finding.database = database.name;
        finding.collection = name;
      }
    }
  }
  return findings;
}

}  // namespace ostraca::deploy::advise
