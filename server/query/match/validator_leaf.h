#pragma once

#include <optional>

#include "server/query/match/filter.h"

namespace ostraca::query {

// One operator of a validator that is not $and, $or, $nor or $not.
class ValidatorLeaf {
 public:
  // `spec` is a filter of that operator alone.
  ValidatorLeaf(std::string_view name, Document spec, const Environment& environment);

  // Empty if it is an expression that fails.
  std::optional<bool> test(DocumentView document) const;
  // Adds the fields that say why the document matched, or did not.
  void explain(DocumentView document, bool matched, Builder& out) const;

 private:
  void explain_path(DocumentView document, bool matched, Builder& out) const;
  void explain_expression(DocumentView document, bool matched, Builder& out) const;
  void explain_schema(DocumentView document, bool matched, Builder& out) const;

  std::string_view name_;
  Document spec_;
  Filter filter_;
};

// Whether a document matches; empty if an expression of the filter fails on it.
std::optional<bool> try_match(const Filter& filter, DocumentView document);

}  // namespace ostraca::query
