#pragma once

#include <memory>
#include <span>
#include <string_view>

#include "server/query/match/filter.h"

namespace ostraca::query {

// What a statement says besides the update itself.
struct UpdateOptions {
  DocumentView array_filters;  // The elements of arrayFilters.
  Value constants;             // "c": a document of variables for a pipeline, or missing.
  // An upsert inserts the constant "new", and does not run the pipeline.
  bool upserts_supplied = false;
};

struct OmittedArray {
  std::string_view path;
  std::size_t size = 0;
};

// What one application of an update depends on besides the document.
struct UpdateContext {
  int matched_position = kNoPosition;  // From Filter::matches(), if needs_position().
  ClusterTime time;                    // For $currentDate's timestamps, if needs_time().
  // If set, gets what changed, in the form of edits.h; or nothing, if that is the whole document.
  Buffer* edits = nullptr;
  // Arrays that the document shows as empty, and at most appends to: see Update::reads_array().
  std::span<const OmittedArray> omitted;

  std::size_t omitted_elements(const FieldPath& path) const;
};

// A parsed replacement, document of operators, or pipeline. Immutable and cheap to copy. It refers
// to the bytes it was parsed from and to the collator, but not to the Environment.
// The caller checks the size, the nesting and the type of _id of what it produces.
class Update {
 public:
  class Form;

  // `update` is a document or an array; anything else throws Error(FailedToParse).
  Update(Value update, const UpdateOptions& options, const Environment& environment);

  bool is_replacement() const;
  bool needs_position() const;
  bool needs_time() const;
  // False only if for_each_key() gives the same keys for this path before and after any apply().
  bool may_change(const FieldPath& path) const;

  // For an array that is reached through embedded documents alone. False only if apply() leaves it
  // as it is, or adds to its end whatever it holds.
  bool reads_array(std::string_view dotted_path) const;

  // Resets `out` and builds the new document there. The view lasts as long as `out` is left alone.
  // Throws Error(ImmutableField) if _id would change.
  struct Result {
    DocumentView document;
    // As MongoDB counts it, which includes some results with the same bytes.
    bool changed = false;
  };
  Result apply(DocumentView document, const UpdateContext& context, Builder& out) const;

  // The document that an upsert inserts when `filter` matched nothing. It may lack an _id; if it
  // has one, that comes first.
  Document upsert(const Filter& filter, const UpdateContext& context) const;

 private:
  std::shared_ptr<const Form> form_;
  std::shared_ptr<const Form> upsert_form_;  // Null if it is the same.
};

// Throws for a filter that no upsert may have, whether or not it matches: one with $expr.
void check_upsert_filter(const Filter& filter);

}  // namespace ostraca::query
