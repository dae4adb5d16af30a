#pragma once

#include "server/clock.h"
#include "shard/catalog/catalog.h"

// The rules that a client's document must meet before it is stored. Each throws Error.
namespace ostraca::shard {

// Checks size, nesting and _id. Returns the document itself, or its stored form in `rebuilt`: with
// an _id, which comes first, and with the time in each top-level Timestamp(0, 0) if there is a
// `clock`.
DocumentView prepare_new_document(DocumentView document, ClusterClock* clock, Document& rebuilt);

// `omitted_bytes` are those of stored elements that its arrays have besides.
void check_size_and_nesting(DocumentView document, std::size_t omitted_bytes = 0);

// Of a sharded collection, this shard stores only the documents whose keys it owns.
void require_owned(const CatalogEntry& entry, DocumentView document);

}  // namespace ostraca::shard
