#pragma once

#include <string>
#include <vector>

#include "proto/document.h"

namespace ostraca::deploy::advise {

// The fields by which an index or a shard key could narrow a filter, each once, as written.
struct Conditions {
  explicit Conditions(DocumentView filter);

  bool empty() const { return equal.empty() && listed.empty() && ranged.empty(); }

  std::vector<std::string> equal;
  std::vector<std::string> listed;  // By $in.
  std::vector<std::string> ranged;
  std::vector<DocumentView> branches;  // Of its first $or. They refer to the filter.
  bool has_search = false;             // Of text or by distance, which takes an index of its own.
};

// Whether a field's condition is a plain value or an $eq.
bool is_equality(Value condition);
// Whether an index can have this path.
bool is_indexable(std::string_view path);
bool contains(const std::vector<std::string>& paths, std::string_view path);

}  // namespace ostraca::deploy::advise
