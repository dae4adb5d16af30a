#pragma once

#include <memory>
#include <vector>

#include "proto/arena.h"
#include "server/query/environment.h"

namespace ostraca::query {

class Stage;

// The pipeline of an update: $addFields, $set, $project, $unset, $replaceRoot and $replaceWith.
// Immutable. It refers to the bytes it was parsed from, but not to the Environment.
class Transformer {
 public:
  // Any other stage throws Error(InvalidOptions).
  static Transformer parse(DocumentView stages, const Environment& environment);

  // The result lies in the arena, or is the document itself. Nothing is checked or restored: the
  // rules for _id, size and nesting are the caller's.
  DocumentView apply(DocumentView document, Arena& arena) const;

 private:
  std::vector<std::shared_ptr<const Stage>> stages_;  // Each is a TransformStage.
};

}  // namespace ostraca::query
