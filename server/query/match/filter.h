#pragma once

#include <memory>
#include <string_view>
#include <vector>

#include "proto/compare.h"
#include "server/query/field_path.h"

namespace ostraca::query {

class NeededFields;
struct Environment;
struct Predicate;

// A parsed query filter. Immutable, cheap to copy, and usable from several threads. It refers to
// the bytes it was parsed from and to the collator, but not to the Environment.
class Filter {
 public:
  Filter() = default;  // Matches every document.
  explicit Filter(Predicate root);

  bool empty() const { return root_ == nullptr; }
  bool matches(DocumentView document) const;
  // Also reports which array element matched, for "a.$" in updates and projections, or kNoPosition.
  bool matches(DocumentView document, int& position) const;

  // The filters that must all hold: none if this is empty, and otherwise at least one.
  std::vector<Filter> conjuncts() const;
  // The branches, if the whole filter is one $or; otherwise none.
  std::vector<Filter> alternatives() const;
  // The value that a plain equality among the conjuncts gives this path, or a missing value.
  // A matching document may hold it inside an array, or for null, lack the field.
  Value equality(std::string_view path) const;

  void add_needed_fields(NeededFields& fields) const;
  // The normalised form that explain shows: {a: {$eq: 1}}.
  Document to_document() const;

  const Predicate* root() const { return root_.get(); }  // Null if empty.

 private:
  std::vector<Filter> children() const;

  std::shared_ptr<const Predicate> root_;
};

Filter parse_filter(DocumentView filter, const Environment& environment);

// Matches what both match.
Filter conjunction(const Filter& left, const Filter& right);

// If the unparsed filter is exactly {_id: value} or {_id: {$eq: value}}, and matches just the
// document whose _id equals that value, the value; otherwise a missing value.
Value id_equality(DocumentView filter);

}  // namespace ostraca::query
