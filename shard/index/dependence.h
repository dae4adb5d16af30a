#pragma once

#include "shard/catalog/collection.h"
#include "shard/storage/segments.h"

namespace ostraca::query {
class NeededFields;
}

// Which parts of a document an index's entries are made from.
namespace ostraca::shard {

// False only for a path whose keys are the same before and after some change.
using MayChange = FunctionRef<bool(const query::FieldPath&)>;

bool depends_on(const Index& index, MayChange may_change);
bool reads_array(const Index& index, const LongArray& array);
void add_needed_fields(const Index& index, query::NeededFields& needed);

// Whether the indexes can follow a change from one head to the other with no segment read: each
// that it affects reads no long array, or keeps its entries and gains those of the added elements.
bool indexes_can_follow(const Collection& collection, const RecordId& id, const Head& before,
                        const Head& after, MayChange may_change);

}  // namespace ostraca::shard
