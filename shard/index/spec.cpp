#include "shard/index/spec.h"

#include <algorithm>

#include "proto/error.h"
#include "proto/fields.h"
#include "proto/json.h"

namespace ostraca::shard {
namespace {

constexpr int kIndexVersion = 2;
constexpr ErrorCode kTooManyKeyFields{13103};
constexpr ErrorCode kUniqueHashedIndex{16764};
constexpr ErrorCode kTwoHashedFields{31303};

constexpr std::string_view kHashed = "hashed";
constexpr std::string_view kUnsupportedKinds[] = {"2d", "2dsphere", "2dsphere_bucket", "text"};
constexpr std::string_view kReferenceFields[] = {"$ref", "$id", "$db"};

constexpr std::string_view kOptionsOfIdIndex[] = {"key", "name", "v", "ns", "collation"};
// MongoDB too gives "background" and "dropDups" no meaning.
constexpr std::string_view kFlagOptions[] = {"unique",   "sparse", "background",
                                             "dropDups", "hidden", "prepareUnique"};
constexpr std::string_view kUnsupportedOptions[] = {"partialFilterExpression",
                                                    "expireAfterSeconds",
                                                    "wildcardProjection",
                                                    "storageEngine",
                                                    "weights",
                                                    "default_language",
                                                    "language_override",
                                                    "textIndexVersion",
                                                    "2dsphereIndexVersion",
                                                    "bits",
                                                    "min",
                                                    "max",
                                                    "bucketSize",
                                                    "coarsestIndexedLevel",
                                                    "finestIndexedLevel",
                                                    "clustered"};

bool is_among(std::string_view name, std::span<const std::string_view> names) {
  return std::ranges::find(names, name) != names.end();
}

void check_key_path(std::string_view dotted) {
  const query::FieldPath path(dotted);
  for (std::size_t depth = 0; depth < path.size(); ++depth) {
    const std::string_view part = path[depth];
    if (part == "$**") unsupported("a wildcard index");
    if (part.empty())
      fail(ErrorCode::kCannotCreateIndex, "index key '{}' has an empty part", dotted);
    if (part.starts_with('$') && (depth == 0 || !is_among(part, kReferenceFields))) {
      fail(ErrorCode::kCannotCreateIndex, "a part of index key '{}' starts with '$'", dotted);
    }
  }
}

void check_key_kind(const Element& field) {
  const Value kind = field.value;
  if (kind.is_number() && kind.truthy() && !kind.is_nan()) return;
  if (kind.is_string() && kind.as_string() == kHashed) return;
  if (kind.is_string() && is_among(kind.as_string(), kUnsupportedKinds)) {
    unsupported(fmt::format("a {} index", kind.as_string()));
  }
  fail(ErrorCode::kCannotCreateIndex,
       "index key '{}' must be a positive or negative number or \"hashed\", not {}", field.name,
       describe(kind));
}

void check_key_pattern(DocumentView key, bool unique) {
  if (key.empty()) fail(ErrorCode::kCannotCreateIndex, "an index needs at least one key field");
  if (key.count() > query::kMaxKeyFields) {
    fail(kTooManyKeyFields, "an index has at most {} key fields", query::kMaxKeyFields);
  }
  std::vector<std::string_view> seen;
  int hashed = 0;
  for (const Element& field : key) {
    check_key_kind(field);
    check_key_path(field.name);
    if (is_among(field.name, seen)) {
      fail(ErrorCode::kCannotCreateIndex, "index key '{}' is repeated", field.name);
    }
    seen.push_back(field.name);
    if (field.value.is_string()) ++hashed;
  }
  if (hashed > 1) fail(kTwoHashedFields, "at most one field of an index may be hashed");
  if (hashed > 0 && unique) fail(kUniqueHashedIndex, "a hashed index cannot be unique");
}

bool is_key_on_id(DocumentView key, int direction) {
  return equal(key, Document{{"_id", direction}});
}

void check_name(std::string_view name, DocumentView key) {
  if (name.empty() || name.find('\0') != std::string_view::npos) {
    fail(ErrorCode::kCannotCreateIndex, "an index name cannot be empty or hold a NUL");
  }
  if (name == "*") fail(ErrorCode::kBadValue, "'*' is not a valid index name");
  if (is_key_on_id(key, -1) || (name == kIdIndexName && !is_key_on_id(key, 1))) {
    fail(ErrorCode::kBadValue, "the key of the _id index must be {{_id: 1}}, not {}",
         describe(key));
  }
}

void check_version(Value version) {
  if (version.is_missing()) return;
  if (!version.is_number()) fail(ErrorCode::kTypeMismatch, "an index's 'v' must be a number");
  // Old dumps have version 1, which differs only in how MongoDB stores the keys.
  if (!equal(version, 1) && !equal(version, kIndexVersion)) {
    fail(ErrorCode::kCannotCreateIndex, "cannot create an index with v={}", describe(version));
  }
}

void check_option(const Element& option, bool of_id_index, bool ignore_unknown) {
  if (is_among(option.name, kOptionsOfIdIndex)) return;
  const bool is_flag = is_among(option.name, kFlagOptions);
  const bool known = is_flag || is_among(option.name, kUnsupportedOptions);
  if (!known && ignore_unknown) return;
  if (!known || of_id_index) {
    fail(ErrorCode::kInvalidIndexSpecificationOption,
         "The field '{}' is not valid for an {}index specification", option.name,
         of_id_index ? "_id " : "");
  }
  if (is_flag && option.value.type() != Type::kBool && !option.value.is_number()) {
    fail(ErrorCode::kTypeMismatch, "the index option '{}' must be a boolean", option.name);
  }
  const bool lacking = !is_flag || option.name == "hidden" || option.name == "prepareUnique";
  if (lacking && (!is_flag || option.value.truthy())) {
    unsupported(fmt::format("the index option {}", option.name));
  }
}

Value required_field(DocumentView spec, std::string_view name, Type type) {
  if (!spec.has(name)) fail(ErrorCode::kFailedToParse, "an index specification needs '{}'", name);
  return Fields(spec, "index").required(name, type);
}

// MongoDB lets indexes with one key coexist if these differ.
bool same_definition(DocumentView left, DocumentView right) {
  return equal(left["key"], right["key"]) && left["unique"].truthy() == right["unique"].truthy() &&
         left["sparse"].truthy() == right["sparse"].truthy();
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

void require_simple_collation(Value collation) {
  if (collation.is_nullish()) return;
  if (!collation.is_document()) fail(ErrorCode::kTypeMismatch, "'collation' must be an object");
  if (!collation.as_document().empty() && !equal(collation, Document{{"locale", "simple"}})) {
    unsupported("a collation other than simple");
  }
}

Document normalize_index_spec(DocumentView spec, bool ignore_unknown) {
  const DocumentView key = required_field(spec, "key", Type::kDocument).as_document();
  const std::string_view name = required_field(spec, "name", Type::kString).as_string();
  const bool of_id_index = is_key_on_id(key, 1);
  check_key_pattern(key, spec["unique"].truthy());
  check_name(name, key);
  check_version(spec["v"]);
  for (const Element& option : spec) check_option(option, of_id_index, ignore_unknown);
  require_simple_collation(spec["collation"]);

  Builder normal;
  normal.add("v", kIndexVersion).add("key", key).add("name", of_id_index ? kIdIndexName : name);
  if (spec.has("background")) normal.add("background", spec["background"].truthy());
  if (spec["unique"].truthy()) normal.add("unique", true);
  if (spec.has("sparse")) normal.add("sparse", spec["sparse"].truthy());
  return normal.finish();
}

const Index* find_same_index(const Collection& collection, DocumentView spec) {
  if (const Index* namesake = collection.find_index(spec["name"].as_string())) {
    if (namesake == &collection.id_index() || same_definition(namesake->spec, spec))
      return namesake;
    fail(ErrorCode::kIndexKeySpecsConflict,
         "An existing index has the same name as the requested index. Requested index: {}, "
         "existing index: {}",
         describe(spec), describe(namesake->spec));
  }
  for (const Index& index : collection.indexes) {
    if (same_definition(index.spec, spec)) {
      fail(ErrorCode::kIndexOptionsConflict, "Index already exists with a different name: {}",
           index.name);
    }
  }
  return nullptr;
}

bool supports_shard_key(const Index& index, DocumentView shard_key_pattern) {
  if (index.sparse || !starts_with_paths(index, shard_key_pattern)) return false;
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
  for (const Index& index : collection.indexes) {
    if (index.ready && supports_shard_key(index, shard_key_pattern)) return &index;
  }
  return nullptr;
}

void require_enforceable(const Index& index, DocumentView shard_key_pattern) {
  if (!index.unique || index.name == kIdIndexName) return;
  if (starts_with_paths(index, shard_key_pattern)) return;
  fail(ErrorCode::kCannotCreateIndex, "the unique index {} does not start with the shard key {}",
       describe(index.key_pattern()), describe(shard_key_pattern));
}

}  // namespace ostraca::shard
