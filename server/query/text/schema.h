#pragma once

#include <map>
#include <string>
#include <string_view>

#include "proto/document.h"
#include "proto/function_ref.h"
#include "server/query/text/language.h"

namespace ostraca::query::text {

inline constexpr std::string_view kEveryField = "$**";

using TermScores = std::map<std::string, double, std::less<>>;

// One string of a document that is searched.
struct Passage {
  std::string_view text;
  const Language& language;
  double weight;
};

// What a text index holds of a document. Immutable.
class Schema {
 public:
  // An index's checked spec, with weights, default_language and language_override.
  explicit Schema(DocumentView spec);

  const Language& default_language() const { return *default_language_; }
  // Throws MongoDB's errors for a document that names an unknown language.
  void for_each_passage(DocumentView document, FunctionRef<void(const Passage&)> visit) const;
  // A document's score is the sum of these over the terms that are sought.
  TermScores score_terms(DocumentView document) const;
  // Whether those may differ after a change to only the top-level fields for which this is true.
  bool depends_on(FunctionRef<bool(std::string_view)> may_change) const;

 private:
  using Visit = FunctionRef<void(const Passage&)>;

  const Language& language_of(DocumentView document, const Language& outer) const;
  bool has_weights_below(const std::string& path) const;
  void visit_document(DocumentView document, std::string& path, const Language& outer,
                      Visit visit) const;
  void visit_value(Value value, std::string& path, const Language& language, Visit visit) const;

  std::map<std::string, double, std::less<>> weights_;
  bool has_every_field_ = false;
  const Language* default_language_;
  std::string language_field_;
};

}  // namespace ostraca::query::text
