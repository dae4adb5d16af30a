#pragma once

#include <set>
#include <string>
#include <vector>

#include "deploy/advise/facts.h"

// The advisor's decisions, free of I/O. A rule is a row in rules.cpp and one function below.
namespace ostraca::deploy::advise {

// Names and values in its texts must come from shell_text.h.
struct Finding {
  std::string_view rule;  // advise() sets these three.
  std::string database;
  std::string collection;

  std::string problem;
  std::string evidence;
  std::string cost;
  std::string remedy;
  std::vector<std::string> commands;  // For mongosh, in order. Each is one statement.
};

// What a rule looks at, and where it puts what it finds.
struct Subject {
  const Database& database;
  const Collection& collection;
  std::vector<Finding>& findings;
  std::vector<Gap>& gaps;
  // Of the collections and views that exist, and those that earlier findings would make.
  std::set<std::string>& names;

  std::string handle() const;  // The collection, in mongosh.
  // Takes a name for a new collection or view, as near to `wanted` as is valid and free.
  std::string claim_name(std::string_view wanted) const;
};

// In the order of the rules, and then of the collections' names.
std::vector<Finding> advise(const Database& database, std::vector<Gap>& gaps);

// growth_rules.cpp
void find_unbounded_arrays(const Subject& subject);
void find_large_documents(const Subject& subject);
// readings_rule.cpp
void find_readings(const Subject& subject);
// family_rule.cpp: each family is reported at its first member.
void find_families(const Subject& subject);
// group_rule.cpp, lookup_rule.cpp
void find_repeated_groups(const Subject& subject);
void find_repeated_lookups(const Subject& subject);
// index_rules.cpp
void find_collection_scans(const Subject& subject);
void find_memory_sorts(const Subject& subject);
void find_redundant_indexes(const Subject& subject);
void find_unused_indexes(const Subject& subject);
// shard_key_rules.cpp
void find_coarse_key(const Subject& subject);
void find_skewed_key(const Subject& subject);
void find_monotonic_key(const Subject& subject);
void find_broadcasts(const Subject& subject);

// With fewer documents than this, or as many examined by a query, no remedy is worth its trouble.
inline constexpr std::int64_t kNotableDocuments = 500;
inline constexpr std::int64_t kRepeatedRuns = 3;

}  // namespace ostraca::deploy::advise
