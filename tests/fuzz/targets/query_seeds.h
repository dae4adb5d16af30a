#pragma once

#include "tests/fuzz/target.h"

// The commands of scripts.h as inputs. Each has the `documents` that had been inserted into
// the collection by then, and the command's `collation` and `let`.
namespace ostraca::fuzz {

Seeds filter_seeds();      // {filter}
Seeds expression_seeds();  // {expression}
Seeds update_seeds();      // An update statement: {q, u, arrayFilters, c}.
// An aggregate, find, count or distinct, with the documents of other collections as `others`.
Seeds pipeline_seeds();
Seeds index_seeds();  // The same, with the `indexes` of its collection.

}  // namespace ostraca::fuzz
