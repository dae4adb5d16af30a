#include "server/query/match/searches.h"

#include <algorithm>

#include "proto/error.h"
#include "server/query/geo/near.h"
#include "server/query/match/parser.h"
#include "server/query/metadata.h"
#include "server/query/text/search.h"

namespace ostraca::query {
namespace {

// What encloses a test, from the most lenient to the least.
enum class Enclosure : std::uint8_t { kOnlyAnd, kOr, kOther };

void check_searches(const Predicate& predicate, Enclosure enclosure, int& count) {
  if (predicate.test == Test::kNear && enclosure != Enclosure::kOnlyAnd) {
    fail(ErrorCode::kBadValue, "A near search must be at the top level of its filter");
  }
  if (predicate.test == Test::kText && enclosure == Enclosure::kOther) {
    fail(ErrorCode::kBadValue, "$text cannot be negated");
  }
  if ((predicate.test == Test::kNear || predicate.test == Test::kText) && ++count > 1) {
    fail(ErrorCode::kBadValue, "A filter may have only one $text or near search");
  }
  if (predicate.test == Test::kOr) {
    if (predicate.children.size() > 1) enclosure = std::max(enclosure, Enclosure::kOr);
  } else if (predicate.test != Test::kAnd) {
    enclosure = Enclosure::kOther;
  }
  for (const Predicate& child : predicate.children) check_searches(child, enclosure, count);
}

const Predicate* find_test(const Predicate& predicate, Test test) {
  if (predicate.test == test) return &predicate;
  if (!predicate.is_logical()) return nullptr;
  for (const Predicate& child : predicate.children) {
    if (const Predicate* found = find_test(child, test)) return found;
  }
  return nullptr;
}

void bind(Predicate& predicate, const std::shared_ptr<const text::Schema>& schema) {
  if (predicate.test == Test::kText) {
    predicate.prepared = std::make_shared<const text::Search>(text_of(predicate).bound_to(schema));
  }
  for (Predicate& child : predicate.children) bind(child, schema);
}

}  // namespace

Filter parse_scan_filter(DocumentView filter, const Environment& environment) {
  Predicate root = parse_predicate(filter, environment, FilterPlace::kScan);
  int count = 0;
  check_searches(root, Enclosure::kOnlyAnd, count);
  return Filter(std::move(root));
}

void refuse_near() {
  fail(ErrorCode{5626500}, "$geoNear, $near and $nearSphere sort, which is not allowed here");
}

const Predicate* find_search(const Filter& filter, Test test) {
  return filter.empty() ? nullptr : find_test(*filter.root(), test);
}

const geo::Near& near_of(const Predicate& predicate) {
  return *std::get<std::shared_ptr<const geo::Near>>(predicate.prepared);
}

const text::Search& text_of(const Predicate& predicate) {
  return *std::get<std::shared_ptr<const text::Search>>(predicate.prepared);
}

void check_search_of_nothing(const Filter& filter) {
  if (find_search(filter, Test::kText) != nullptr) {
    fail(ErrorCode::kIndexNotFound, "text index required for $text query (no such collection)");
  }
  const Predicate* near = find_search(filter, Test::kNear);
  if (near != nullptr && near_of(*near).is_stage) {
    fail(ErrorCode::kNamespaceNotFound, "$geoNear needs an index, but there is no such collection");
  }
}

Filter without_search(const Filter& filter, Test test) {
  Predicate rest;
  for (const Predicate& conjunct : conjuncts_of(filter.root())) {
    if (conjunct.test != test) rest.children.push_back(conjunct);
  }
  return Filter(std::move(rest));
}

Filter bind_text(const Filter& filter, const std::shared_ptr<const text::Schema>& schema) {
  Predicate root = *filter.root();
  bind(root, schema);
  return Filter(std::move(root));
}

Document with_search_metadata(const Filter& filter, DocumentView document) {
  Builder metadata;
  if (const Predicate* text = find_search(filter, Test::kText)) {
    const std::optional<double> score = text_of(*text).score(document);
    if (score) metadata.add(name_of(Meta::kTextScore), *score);
  } else if (const Predicate* near = find_search(filter, Test::kNear)) {
    const std::optional<geo::Place> place = near_of(*near).nearest(document, near->path);
    if (place) metadata.add_all(near_of(*near).metadata_of(*place));
  }
  Builder out;
  add_with_metadata(document, metadata.finish_view(), out);
  return out.finish();
}

}  // namespace ostraca::query
