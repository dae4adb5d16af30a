#pragma once

#include <cstdint>
#include <map>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "proto/document.h"

namespace ostraca::deploy::advise {

// A field's name and those of the documents around it, any of which may hold a dot or a '$'.
using Path = std::vector<std::string>;

std::string dotted(const Path& path);
// Whether a filter, an index or "$name" can refer to a field of this name.
bool is_plain_name(std::string_view name);

// What a sample shows of one field. It keeps no values.
struct FieldSummary {
  std::int64_t present = 0;
  std::map<Type, std::int64_t> types;
  std::set<std::size_t> hashes;  // One for each different value.
  std::int64_t most_bytes = 0;
  Type largest_type = Type::kMissing;
  // Whether every value is a number, or a document of numbers, and none is named like an id.
  bool is_measure = true;
  Date earliest{INT64_MAX};
  Date latest{INT64_MIN};

  // Of the values that are arrays.
  std::int64_t shortest = INT64_MAX;
  std::int64_t longest = 0;
  bool holds_numbers = false;   // By the longest one's last element.
  bool holds_readings = false;  // Likewise: a document of a date and numbers.

  bool is_always(Type type) const { return types.size() == 1 && types.contains(type); }
  std::int64_t distinct() const { return std::ssize(hashes); }
};

using Field = std::pair<const Path, FieldSummary>;

// What some documents of a collection have in common. It looks into embedded documents, to a
// bounded depth and number of fields, but not into arrays.
class Sample {
 public:
  void add(DocumentView document);  // Ignores one that it has seen.

  std::int64_t size() const { return std::ssize(ids_); }
  std::int64_t largest_bytes() const { return largest_bytes_; }
  const std::map<Path, FieldSummary>& fields() const { return fields_; }
  // How many combinations there are of the top-level fields other than _id, dates and measures.
  std::int64_t label_sets() const { return std::ssize(label_sets_); }

  const FieldSummary* find(std::string_view dotted_path) const;
  bool always_has(std::string_view dotted_path) const;
  // The start of the path that is an array in some document, or empty.
  std::string_view array_on(std::string_view dotted_path) const;

 private:
  void add_fields(DocumentView document, Path& path);

  std::set<std::size_t> ids_;
  std::int64_t largest_bytes_ = 0;
  std::map<Path, FieldSummary> fields_;
  std::set<std::size_t> label_sets_;
};

}  // namespace ostraca::deploy::advise
