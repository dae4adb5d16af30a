#pragma once

#include <memory>

#include "server/query/match/filter.h"
#include "server/query/match/predicate.h"

// $text and $near: the tests that only a scan through an index can serve. A filter has at most one.
namespace ostraca::query {

namespace text {
class Schema;
}

// As parse_filter(), which refuses those two, for the filter of a scan.
Filter parse_scan_filter(DocumentView filter, const Environment& environment);
[[noreturn]] void refuse_near();

const Predicate* find_search(const Filter& filter, Test test);  // Null if it has none.
const geo::Near& near_of(const Predicate& predicate);
const text::Search& text_of(const Predicate& predicate);

// Throws if the filter has a search that needs its collection to exist.
void check_search_of_nothing(const Filter& filter);

// The filter without its conjunct of that test.
Filter without_search(const Filter& filter, Test test);
// The filter with its $text made able to match.
Filter bind_text(const Filter& filter, const std::shared_ptr<const text::Schema>& schema);

// A document that matches, with the metadata that a scan for the filter would have given it.
Document with_search_metadata(const Filter& filter, DocumentView document);

}  // namespace ostraca::query
