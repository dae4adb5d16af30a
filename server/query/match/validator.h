#pragma once

#include <memory>

#include "server/query/match/filter.h"

namespace ostraca::query {

// A filter that can also say why a document does not match, clause by clause as it was written.
// Immutable, and usable from several threads. It refers to the bytes it was parsed from.
class Validator {
 public:
  Validator(DocumentView spec, const Environment& environment);
  ~Validator();

  // An expression that fails counts as no match.
  bool accepts(DocumentView document) const;
  // The errInfo for a document that is not accepted.
  Document explain(DocumentView document) const;
  void add_needed_fields(NeededFields& needed) const { filter_.add_needed_fields(needed); }

  struct Clause;

 private:
  Filter filter_;
  std::unique_ptr<const Clause> root_;
};

// Throws what create and collMod answer to a filter that cannot be a collection's validator.
void check_validator(DocumentView validator);

}  // namespace ostraca::query
