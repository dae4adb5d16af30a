#pragma once

#include <vector>

#include "shard/transaction/writer.h"

// Indexes are built online, through the one write path: added as not ready, so that writers keep
// them from then on; filled from the records that were there; and then marked ready.
namespace ostraca::shard {

// Runs first in the step that changes a definition, and throws to refuse the change.
using Precondition = FunctionRef<void(Writer&)>;

struct IndexesCreated {
  std::size_t before = 0;
  std::size_t after = 0;
  bool created_collection = false;
};

// Takes normalised specs, creates the collection if there is none, and returns once all are ready.
// It joins a running build of the same index. A failure or an interruption removes the indexes
// that were being built, unless the caller may retry: then the primary finishes them by itself.
// A transaction may add indexes only to a collection that it has created and that is empty.
IndexesCreated build_indexes(Engine& engine, Stamp& last_write, const Namespace& name,
                             const std::vector<Document>& specs, Precondition precondition,
                             Transaction* transaction = nullptr);

// Finishes the builds that are unfinished now, or removes those that fail.
void resume_index_builds(Engine& engine);

// Resumes the builds that an earlier primary left, and then each one whose caller is lost. For
// Engine::add_primary_duty(): only an interruption ends it.
void adopt_index_builds(Engine& engine);

}  // namespace ostraca::shard
