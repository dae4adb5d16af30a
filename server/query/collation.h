#pragma once

#include "proto/compare.h"

// Collation documents, and the ICU collators that they describe.
namespace ostraca::query {

// Checks a collation document. Null for an empty one and for {locale: "simple"}. A collator lives
// as long as the process and serves any thread. Documents that mean the same give the same
// pointer, so collations are compared with ==.
const Collator* parse_collation(DocumentView spec);

// Whether a collator could matter to how the value compares.
inline bool may_hold_text(Value value) {
  return value.is_string() || value.type() == Type::kSymbol || value.is_document() ||
         value.is_array();
}

// The full form, with every option spelled out, as catalogs and explain show it; for null it is
// {locale: "simple"}. It lives as long as the process. `collator` came from parse_collation().
DocumentView collation_spec(const Collator* collator);

}  // namespace ostraca::query
