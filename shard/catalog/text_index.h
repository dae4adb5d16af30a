#pragma once

#include "server/query/match/filter.h"
#include "shard/catalog/collection.h"
#include "shard/catalog/index_kind.h"

// A text index has a key for each term of a document: the fields before the text, the term, its
// score in the document, and the fields after.
namespace ostraca::shard {

inline constexpr std::string_view kTextKind = "text";

Document complete_text_spec(DocumentView spec);
std::shared_ptr<const KeyMaker> make_text_keys(Index& index);

std::size_t term_field_of(const Index& index);
// The collection's one text index that is ready and not hidden. Throws Error(IndexNotFound).
const Index& text_index_of(const Collection& collection);
// The filter, with its $text, if it has one, bound to that index.
query::Filter with_text_bound(const query::Filter& filter, const Collection& collection);

}  // namespace ostraca::shard
