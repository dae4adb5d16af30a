#pragma once

#include <span>
#include <string_view>

#include "shard/transaction/writer.h"

// A batch of documents may change about as many groups, and the next batch the same ones again. So
// such a write set puts all its changes of groups in one *page*, a slot of the section kJournal.
// Reads add the pages, and the primary soon folds them into the groups, each once for many pages.
namespace ostraca::shard {

class RollupChanges;

// Writes a page for this rollup's groups and takes them out of `changes`, if that is worthwhile and
// a slot is free. So writers that outrun the folding do its work themselves.
void try_journal(Writer& writer, const Namespace& collection, TableId table,
                 RollupChanges& changes);

// Any that cannot be folded now is a stray again.
void fold_pages(Writer& writer, const Namespace& collection,
                std::span<const std::string_view> keys);

// Adds a page's changes of those groups to `changes`, and of any with an array in its key.
void read_page(std::string_view page, FunctionRef<bool(std::string_view)> wanted,
               RollupChanges& changes);

}  // namespace ostraca::shard
