#pragma once

#include <optional>
#include <string>
#include <vector>

#include "deploy/advise/facts.h"

namespace ostraca::deploy::advise {

// The index that a request calls for: its equalities, then its sort, then its ranges.
struct IndexNeed {
  struct Order {
    std::string path;
    bool descending = false;
  };

  std::vector<std::string> equal;
  std::vector<Order> sort;
  std::vector<std::string> ranged;
  Document collation;  // Empty for the collection's own.

  std::size_t size() const { return equal.size() + sort.size() + ranged.size(); }
  Document key() const;
  // Whether an index of that key would do as well, whatever the order of the equalities.
  bool is_met_by(DocumentView index_key) const;
  bool is_met_by(const Index& index, const Collection& collection) const;
};

// One, or one for each branch of an $or. None if no index would help.
std::vector<IndexNeed> index_needs(const Request& request, const Sample& sample);

}  // namespace ostraca::deploy::advise
