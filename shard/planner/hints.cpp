#include <algorithm>

#include "proto/error.h"
#include "proto/json.h"
#include "server/query/collation.h"
#include "shard/catalog/listing.h"
#include "shard/planner/candidate.h"

namespace ostraca::shard {
namespace {

constexpr ErrorCode kRangeDoesNotFitIndex{51174};
constexpr ErrorCode kEmptyRange{51175};
constexpr ErrorCode kRangeEndsDiffer{51176};

bool same_names(DocumentView left, DocumentView right) {
  return std::ranges::equal(left, right, {}, &Element::name, &Element::name);
}

// A hashed field's bound is a hash.
std::string encode_bound(const Index& index, DocumentView bound, const Collator* collator) {
  if (index.key_maker || !same_names(bound, index.key_pattern())) {
    fail(kRangeDoesNotFitIndex, "min and max must have the fields of the index {}", index.name);
  }
  std::string key;
  std::size_t field = 0;
  for (const Element& part : bound) {
    if (collator != index.collator && query::may_hold_text(part.value)) {
      fail(kRangeDoesNotFitIndex, "min and max need the collation of the index {}", index.name);
    }
    append_key(key, part.value, index.fields[field++].direction, index.collator);
  }
  return key;
}

}  // namespace

bool has_hint(Value hint) {
  return !hint.is_nullish() && !(hint.is_document() && hint.as_document().empty());
}

const Index* hinted_index(const Collection& collection, Value hint) {
  if (!hint.is_string() && !hint.is_document()) {
    fail(ErrorCode::kFailedToParse, "a hint must be a string or an object");
  }
  if (hint.is_document() && hint.as_document().has("$natural")) {
    if (equal(hint, Document{{"$natural", 1}}) || equal(hint, Document{{"$natural", -1}})) {
      return nullptr;
    }
    fail(ErrorCode::kBadValue, "$natural must stand alone, and be 1 or -1");
  }
  // MongoDB's own form for a name, which its tools pass on.
  if (hint.is_document() && hint.as_document()["$hint"].is_string())
    hint = hint.as_document()["$hint"];
  const Index* hinted = nullptr;
  for (const Index& index : listed_indexes(collection)) {
    if (!index.ready || index.hidden) continue;
    if (!equal(hint, index.name) && !equal(hint, index.key_pattern())) continue;
    if (hinted != nullptr) {
      fail(ErrorCode::kIndexNotFound, "the hint {} fits several indexes; give a name",
           describe(hint));
    }
    hinted = &index;
  }
  if (hinted == nullptr) {
    fail(ErrorCode::kBadValue, "hint provided does not correspond to an existing index");
  }
  return hinted;
}

Plan key_range_plan(const Collection& collection, const RecordSearch& search) {
  if (!search.min.empty() && !search.max.empty() && !same_names(search.min, search.max)) {
    fail(kRangeEndsDiffer, "min and max must have the same fields");
  }
  const Index* index = has_hint(search.hint) ? hinted_index(collection, search.hint) : nullptr;
  if (index == nullptr) {
    fail(ErrorCode::kNoQueryExecutionPlans, "min and max need a hint that names an index");
  }
  query::Interval::KeyRange range{.stop = {kAfterAnyField}};
  if (!search.min.empty()) range.start = encode_bound(*index, search.min, search.collator);
  if (!search.max.empty()) range.stop = encode_bound(*index, search.max, search.collator);
  if (range.start >= range.stop) fail(kEmptyRange, "min must come before max in the index");

  Plan plan{.kind = Plan::Kind::kIndexes,
            .indexes = {{.index = index, .key_range = std::move(range)}},
            .residual = search.filter,
            .sorted = search.sort == nullptr};
  if (!plan.sorted) arrange_order(plan, search);
  arrange_coverage(plan, search);
  return plan;
}

}  // namespace ostraca::shard
