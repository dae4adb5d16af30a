#pragma once

#include "server/query/pipeline/projection.h"
#include "server/query/pipeline/stage.h"

namespace ostraca::query {

// A stage that rewrites each document by itself. Rows keep their sort keys.
class TransformStage : public Stage {
 public:
  // Adds the fields of the result to `out`, or returns false, with none added, to drop the row.
  virtual bool apply(DocumentView document, Builder& out, Arena& scratch) const = 0;
  // Whether it only keeps and drops fields: it can neither fail nor deepen a document.
  virtual bool only_selects() const { return false; }
  // Its stage in a plan tree.
  virtual std::string_view plan_name() const {
    return only_selects() ? "PROJECTION_SIMPLE" : "PROJECTION_DEFAULT";
  }
  // Ends the document that apply() made.
  DocumentView finish(Builder& out) const;

  std::unique_ptr<Source> open(Opening opening) const final;
  bool is_one_to_one() const override { return true; }

 protected:
  using Stage::Stage;
};

StagePtr make_find_projection_stage(DocumentView spec, std::shared_ptr<const Filter> filter,
                                    const Environment& environment);
// An $addFields that keeps its own spec.
StagePtr make_add_fields_stage(Document spec, const Environment& environment);
// Drops the top-level fields that are not needed.
StagePtr make_trim_stage(NeededFields needed);

}  // namespace ostraca::query
