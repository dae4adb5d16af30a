#include "shard/catalog/index_kind.h"

#include <algorithm>

#include "proto/error.h"
#include "proto/json.h"
#include "shard/catalog/geo_index.h"
#include "shard/catalog/text_index.h"
#include "shard/catalog/wildcard.h"

namespace ostraca::shard {
namespace {

constexpr ErrorCode kUniqueHashedIndex{16764};
constexpr ErrorCode kTwoHashedFields{31303};

Document complete_hashed_spec(DocumentView spec) {
  int hashed = 0;
  for (const Element& field : spec["key"].as_document()) hashed += field.value.is_string() ? 1 : 0;
  if (hashed > 1) fail(kTwoHashedFields, "at most one field of an index may be hashed");
  if (spec["unique"].truthy()) fail(kUniqueHashedIndex, "a hashed index cannot be unique");
  return Document(spec);
}

// These two are known by the shape of the key pattern, not by a name in it.
constexpr IndexKind kOrdered{.name = "btree"};
constexpr IndexKind kWildcard{.name = kWildcardKind,
                              .complete_spec = complete_wildcard_spec,
                              .make_key_maker = make_wildcard};

constexpr IndexKind kNamedKinds[] = {
    {.name = "hashed", .complete_spec = complete_hashed_spec},
    {kFlatKind, complete_flat_spec, make_geo_keys, false},
    {kSphereKind, complete_sphere_spec, make_geo_keys},
    {kTextKind, complete_text_spec, make_text_keys, false},
};

}  // namespace

Document with_other_options(Builder& completed, DocumentView spec) {
  const DocumentView own = completed.finish_view();
  Builder all;
  all.add_all(own);
  for (const auto& [name, value] : spec) {
    if (!own.has(name)) all.add(name, value);
  }
  return all.finish();
}

const IndexKind& index_kind_of(DocumentView key_pattern) {
  const IndexKind* named = nullptr;
  bool has_wildcard = false;
  for (const auto& [path, value] : key_pattern) {
    has_wildcard = has_wildcard || (is_wildcard_path(path) && value.is_number());
    if (!value.is_string()) continue;
    const IndexKind* kind = std::ranges::find(kNamedKinds, value.as_string(), &IndexKind::name);
    if (kind == std::end(kNamedKinds)) {
      fail(ErrorCode::kCannotCreateIndex, "there is no kind of index called {}", describe(value));
    }
    if (named != nullptr && named != kind) {
      fail(ErrorCode::kCannotCreateIndex, "an index cannot be both {} and {}", named->name,
           kind->name);
    }
    named = kind;
  }
  if (named != nullptr && has_wildcard) {
    fail(ErrorCode::kCannotCreateIndex, "an index cannot be both {} and wildcard", named->name);
  }
  if (named != nullptr) return *named;
  return has_wildcard ? kWildcard : kOrdered;
}

}  // namespace ostraca::shard
