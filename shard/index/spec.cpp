#include "shard/index/spec.h"

#include <algorithm>

#include "proto/error.h"
#include "proto/fields.h"
#include "proto/json.h"
#include "server/query/collation.h"
#include "server/query/match/filter.h"
#include "server/query/match/implication.h"
#include "shard/catalog/listing.h"
#include "shard/catalog/wildcard.h"
#include "shard/index/spec_options.h"

namespace ostraca::shard {
namespace {

constexpr ErrorCode kTooManyKeyFields{13103};
constexpr ErrorCode kClusteredAfterCreation{6100900};
constexpr ErrorCode kNoWildcardField{7246202};

bool is_text_field(const Element& field) { return field.value.identical("text"); }

void check_key_path(const Element& field) {
  const query::FieldPath path(field.name);
  if (field.name == "_fts" && !is_text_field(field)) {
    fail(ErrorCode::kCannotCreateIndex, "the index key '_fts' is reserved for text indexes");
  }
  const bool may_be_wild = field.value.is_number() || is_text_field(field);
  for (std::size_t depth = 0; depth < path.size(); ++depth) {
    const std::string_view part = path[depth];
    if (part == "$**" && may_be_wild && depth + 1 == path.size()) continue;
    if (part.empty()) {
      fail(ErrorCode::kCannotCreateIndex, "index key '{}' has an empty part", field.name);
    }
    if (part.starts_with('$') && (depth == 0 || !query::is_reference_field(part))) {
      fail(ErrorCode::kCannotCreateIndex, "a part of index key '{}' starts with '$'", field.name);
    }
  }
}

void check_key_value(const Element& field) {
  const Value value = field.value;
  if (value.identical(kWildcardKind)) fail(kNoWildcardField, "a wildcard index needs a '$**' key");
  if (value.is_string() || (value.is_number() && value.truthy() && !value.is_nan())) return;
  fail(ErrorCode::kCannotCreateIndex,
       "index key '{}' must be a positive or negative number or a kind of index, not {}",
       field.name, describe(value));
}

void check_key_pattern(DocumentView key) {
  if (key.empty()) fail(ErrorCode::kCannotCreateIndex, "an index needs at least one key field");
  if (key.count() > query::kMaxKeyFields) {
    fail(kTooManyKeyFields, "an index has at most {} key fields", query::kMaxKeyFields);
  }
  std::vector<std::string_view> seen;
  for (const Element& field : key) {
    check_key_path(field);
    check_key_value(field);
    if (std::ranges::count(seen, field.name) != 0) {
      fail(ErrorCode::kCannotCreateIndex, "index key '{}' is repeated", field.name);
    }
    seen.push_back(field.name);
  }
}

bool is_key_on_id(DocumentView key, int direction) {
  return equal(key, Document{{"_id", direction}});
}

void check_name(std::string_view name, DocumentView key, bool has_id_index) {
  if (name.empty() || name.find('\0') != std::string_view::npos) {
    fail(ErrorCode::kCannotCreateIndex, "an index name cannot be empty or hold a NUL");
  }
  if (name == "*") fail(ErrorCode::kBadValue, "'*' is not a valid index name");
  if (!has_id_index && name == kIdIndexName) {
    fail(ErrorCode::kBadValue, "the name {} is kept for the _id index of a collection", name);
  }
  if (has_id_index && (is_key_on_id(key, -1) || (name == kIdIndexName && !is_key_on_id(key, 1)))) {
    fail(ErrorCode::kBadValue, "the key of the _id index must be {{_id: 1}}, not {}",
         describe(key));
  }
}

Value required_field(DocumentView spec, std::string_view name, Type type) {
  if (!spec.has(name)) fail(ErrorCode::kFailedToParse, "an index specification needs '{}'", name);
  if (spec[name].type() != type) Fields(spec, "index").fail_type(name, spec[name], type_name(type));
  return spec[name];
}

const Collator* collator_of(DocumentView spec) {
  return query::parse_collation(Fields(spec, "index").document_or_empty("collation"));
}

void check_combinations(DocumentView spec, const IndexKind& kind) {
  const auto refuse_if = [](bool wrong, std::string_view reason) {
    if (wrong) fail(ErrorCode::kCannotCreateIndex, "{}", reason);
  };
  refuse_if(spec["unique"].truthy() && spec["prepareUnique"].truthy(),
            "an index cannot have both unique and prepareUnique");
  refuse_if(spec["sparse"].truthy() && spec.has("partialFilterExpression"),
            "an index cannot be both sparse and partial");
  // A text field is stored as two, and a stored spec must be accepted again.
  const DocumentView key = spec["key"].as_document();
  refuse_if(spec.has("expireAfterSeconds") && key.count() > (key.has("_fts") ? 2 : 1),
            "a TTL index must have a single field");
  refuse_if(spec.has("clustered") && !(spec.has("unique") && is_key_on_id(key, 1)),
            "a clustered index must be unique and on {_id: 1}");
  refuse_if(spec.has("weights") && kind.name != "text", "only a text index has weights");
  refuse_if(spec.has("collation") && equal(spec["v"], 1), "an index of version 1 has no collation");
  refuse_if(collator_of(spec) != nullptr && !kind.allows_collation,
            fmt::format("a {} index cannot have a collation", kind.name));
  if (spec.has("wildcardProjection") && kind.name != kWildcardKind) {
    fail(ErrorCode::kBadValue, "only a wildcard index has a wildcardProjection");
  }
}

bool same_filter(const Index& left, const Index& right) {
  if (!left.partial_filter || !right.partial_filter) {
    return left.partial_filter == right.partial_filter;
  }
  return equal(left.spec["partialFilterExpression"], right.spec["partialFilterExpression"]) ||
         (query::implies(*left.partial_filter, *right.partial_filter) &&
          query::implies(*right.partial_filter, *left.partial_filter));
}

// Indexes may coexist only if they differ in one of these.
bool same_signature(const Index& left, const Index& right) {
  if (!equal(left.key_pattern(), right.key_pattern())) return false;
  const WildcardKeys* wildcard = wildcard_of(left);
  return left.spec["unique"].truthy() == right.spec["unique"].truthy() &&
         left.sparse == right.sparse && left.collator == right.collator &&
         same_filter(left, right) &&
         (wildcard == nullptr || wildcard->scope() == wildcard_of(right)->scope());
}

bool starts_with_paths(const Index& index, DocumentView shard_key_pattern) {
  std::size_t position = 0;
  for (const Element& field : shard_key_pattern) {
    if (position == index.paths.size() || index.paths[position].dotted() != field.name)
      return false;
    ++position;
  }
  return true;
}

}  // namespace

Document normalize_index_spec(DocumentView spec, bool ignore_unknown, bool has_id_index) {
  const DocumentView key = required_field(spec, "key", Type::kDocument).as_document();
  const std::string_view name = required_field(spec, "name", Type::kString).as_string();
  const bool of_id_index = has_id_index && is_key_on_id(key, 1);
  check_key_pattern(key);
  check_name(name, key, has_id_index);
  check_option_names(spec, of_id_index, ignore_unknown);
  Document normal = normalize_options(spec);
  const IndexKind& kind = index_kind_of(key);
  check_combinations(normal, kind);
  if (kind.complete_spec != nullptr) {
    normal = normalize_options(kind.complete_spec(normal));
    check_key_pattern(normal["key"].as_document());  // It may have grown.
  }
  return of_id_index ? with_option(normal, "name", kIdIndexName) : normal;
}

Document with_collation(DocumentView spec, const Collator* fallback) {
  const bool inherits = !spec.has("collation") && !equal(spec["v"], 1);
  const Collator* collator = inherits ? fallback : collator_of(spec);
  const IndexKind& kind = index_kind_of(spec["key"].as_document());
  if (collator != nullptr && !kind.allows_collation) {
    fail(ErrorCode::kCannotCreateIndex,
         "a {} index on a collection with a collation needs the collation {{locale: \"simple\"}}",
         kind.name);
  }
  if (collator != fallback && spec["name"].identical(kIdIndexName)) {
    fail(ErrorCode::kBadValue, "the _id index must have the collation of its collection");
  }
  return with_option(spec, "collation",
                     collator ? Value(query::collation_spec(collator)) : Value());
}

const Index* find_same_index(const Collection& collection, DocumentView spec) {
  const Index wanted(spec, TableId{});
  if (wanted.clustered && !collection.is_clustered()) {
    fail(kClusteredAfterCreation, "a clustered index is made only with its collection");
  }
  if (wanted.is_id()) return &collection.id_index();
  if (const Index* namesake = collection.find_index(wanted.name)) {
    const bool equivalent = same_signature(*namesake, wanted);
    if (equivalent && same_other_options(namesake->spec, spec)) return namesake;
    fail(equivalent ? ErrorCode::kIndexOptionsConflict : ErrorCode::kIndexKeySpecsConflict,
         "An existing index has the same name as the requested index. Requested index: {}, "
         "existing index: {}",
         describe(spec), describe(namesake->spec));
  }
  for (const Index& index : listed_indexes(collection)) {
    if (same_signature(index, wanted)) {
      fail(ErrorCode::kIndexOptionsConflict, "Index already exists with a different name: {}",
           index.name);
    }
  }
  return nullptr;
}

std::size_t count_indexes(const Collection& collection) {
  return listed_indexes(collection).size() - (collection.is_clustered() ? 1 : 0);
}

void require_hideable(const Namespace& name) {
  if (!name.collection().starts_with("system.")) return;
  fail(ErrorCode::kBadValue, "an index of the system collection {} cannot be hidden", name.full());
}

bool supports_shard_key(const Index& index, DocumentView shard_key_pattern) {
  const bool holds_everything = !index.sparse && !index.partial_filter && !index.key_maker;
  if (!holds_everything || index.hidden || index.collator != nullptr) return false;
  if (!starts_with_paths(index, shard_key_pattern)) return false;
  std::size_t position = 0;
  for (const Element& field : shard_key_pattern) {
    const IndexField& indexed = index.fields[position];
    if (indexed.hashed != field.value.is_string() || indexed.direction != Direction::kAscending ||
        index.is_multikey(position)) {
      return false;
    }
    ++position;
  }
  return true;
}

const Index* find_shard_key_index(const Collection& collection, DocumentView shard_key_pattern) {
  for (const Index& index : listed_indexes(collection)) {
    if (index.ready && supports_shard_key(index, shard_key_pattern)) return &index;
  }
  return nullptr;
}

void require_enforceable(const Index& index, DocumentView shard_key_pattern) {
  if ((!index.unique && !index.prepare_unique) || index.is_id()) return;
  if (index.collator != nullptr) {
    fail(ErrorCode::kCannotCreateIndex,
         "the unique index {} of a sharded collection needs the simple collation", index.name);
  }
  if (starts_with_paths(index, shard_key_pattern)) return;
  fail(ErrorCode::kCannotCreateIndex, "the unique index {} does not start with the shard key {}",
       describe(index.key_pattern()), describe(shard_key_pattern));
}

}  // namespace ostraca::shard
