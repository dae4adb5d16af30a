#pragma once

#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "server/query/text/folding.h"
#include "server/query/text/schema.h"

namespace ostraca::query::text {

// A $text. What it means depends on the collection's text index, so it has no terms, and cannot
// match, until it is bound to that. Immutable; it refers to the operand's bytes.
class Search {
 public:
  using Terms = std::set<std::string, std::less<>>;

  explicit Search(Value operand);  // Throws MongoDB's errors.
  Search bound_to(std::shared_ptr<const Schema> schema) const;

  // As the index has them. A document that matches has at least one.
  const Terms& indexed_terms() const { return indexed_terms_; }
  // Whether having one of those is all that it takes.
  bool is_decided_by_index() const;
  bool matches(DocumentView document) const;
  std::optional<double> score(DocumentView document) const;  // Empty if it has none of the terms.
  Document describe() const;                                 // For explain.

 private:
  struct Side {
    Terms terms;
    std::vector<std::string> phrases;  // Folded.
  };

  const Language& language() const { return language_ ? *language_ : schema_->default_language(); }
  void read_text();
  void add_words(std::string_view words, Side& side);
  bool has_term(DocumentView document, const Terms& terms) const;
  bool has_phrase(DocumentView document, std::string_view phrase) const;

  std::string_view text_;
  const Language* language_ = nullptr;
  Sensitivity sensitivity_;
  std::shared_ptr<const Schema> schema_;
  Side wanted_;
  Side unwanted_;
  Terms indexed_terms_;
};

}  // namespace ostraca::query::text
