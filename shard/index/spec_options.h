#pragma once

#include "proto/document.h"

// The fields of an index's specification, each by itself.
namespace ostraca::shard {

void check_option_names(DocumentView spec, bool of_id_index, bool ignore_unknown);

// Checks each known field, and gives them in the form and the order that listIndexes shows.
Document normalize_options(DocumentView spec);
// The same, with one field replaced, or for a missing value, removed.
Document with_option(DocumentView spec, std::string_view name, Value value);

// Whether asking for one of two indexes with the same name and signature gives the other.
bool same_other_options(DocumentView left, DocumentView right);

}  // namespace ostraca::shard
