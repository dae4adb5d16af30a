#pragma once

#include "server/query/expression/expression.h"
#include "server/query/pipeline/stage.h"

// To be sorted by a computed value, a document carries it in a field of its own. The value is
// wrapped in an object, so that an array is ordered as a whole.
namespace ostraca::query {

inline constexpr std::string_view kKeyField = "\x7F$key";

// Adds the field. A missing value becomes null.
StagePtr make_key_stage(Expression key);
// Takes it out again.
StagePtr make_unkey_stage();

inline Value key_of(DocumentView keyed) { return keyed[kKeyField].as_document().front().value; }

// The document as it was before the stage. It lies in `out`, which is reset first.
DocumentView without_key(DocumentView keyed, Builder& out);

// A $sort that keeps its own spec.
StagePtr make_sort_stage(Document spec, const Environment& environment);

}  // namespace ostraca::query
