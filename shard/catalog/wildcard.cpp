#include "shard/catalog/wildcard.h"

#include <algorithm>
#include <boost/unordered/unordered_flat_set.hpp>

#include "proto/error.h"
#include "server/query/environment.h"
#include "server/query/pipeline/projection.h"

namespace ostraca::shard {
namespace {

using query::is_within;

constexpr std::string_view kProjection = "wildcardProjection";
constexpr std::string_view kEverything = "$**";
constexpr std::string_view kSubtreeSuffix = ".$**";

constexpr ErrorCode kComputedField{51271};
constexpr ErrorCode kTwoWildcards{7246201};
constexpr ErrorCode kFieldInSubtree{7246204};
constexpr ErrorCode kFieldIncluded{7246208};
constexpr ErrorCode kFieldNotExcluded{7246209};
constexpr ErrorCode kOnlyIdExcluded{7246210};
constexpr ErrorCode kArrayInRegularField{7246301};

// FNV-1a. The bits are stored, so the hash must be the same in every build.
std::uint32_t array_bit(std::string_view path) {
  std::uint32_t hash = 2166136261U;
  for (const char byte : path) hash = (hash ^ static_cast<std::uint8_t>(byte)) * 16777619U;
  return std::uint32_t{1} << (hash ^ hash >> 16) % 32;
}

class LeafSearch {
 public:
  using Visit = FunctionRef<void(std::string_view path, Value value)>;

  LeafSearch(const WildcardScope& scope, Visit visit) : scope_(scope), visit_(visit) {}

  void search(DocumentView document, bool nested = false) {
    const std::size_t parent = path_.size();
    boost::unordered_flat_set<std::string_view, std::hash<std::string_view>> names;
    for (const auto& [name, value] : document) {
      // A path leads only to the first field of a name.
      if (!names.insert(name).second) continue;
      // No path leads to such a field, but its parent must still be found to exist.
      if (name.find('.') != std::string_view::npos) {
        if (nested) search_element(DocumentView());
        continue;
      }
      path_.append(nested ? "." : "").append(name);
      if (scope_.holds_any_below(path_)) search_field(value);
      path_.resize(parent);
    }
  }

  std::uint32_t array_bits() const { return array_bits_; }

 private:
  void search_field(Value value) {
    if (!value.is_array()) return search_element(value);
    array_bits_ |= array_bit(path_);
    if (value.as_document().empty()) search_element(Value::undefined());
    for (const Element& element : value.as_document()) search_element(element.value);
  }

  void search_element(Value value) {
    if (value.is_document() && !value.as_document().empty()) {
      search(value.as_document(), true);
    } else if (scope_.holds(path_)) {
      visit_(path_, value);
    }
  }

  const WildcardScope& scope_;
  Visit visit_;
  std::string path_;
  std::uint32_t array_bits_ = 0;
};

void list_paths(DocumentView projection, const std::string& parent,
                FunctionRef<void(std::string, Value)> add) {
  for (const auto& [name, value] : projection) {
    std::string path = parent + std::string(name);
    if (value.is_document() && !value.as_document().front().name.starts_with('$')) {
      list_paths(value.as_document(), path + '.', add);
    } else {
      add(std::move(path), value);
    }
  }
}

// Unlike in other projections, _id is left out unless it is asked for.
WildcardScope scope_of(std::string_view wildcard, Value projection) {
  if (wildcard != kEverything) {
    wildcard.remove_suffix(kSubtreeSuffix.size());
    return {.listed = {std::string(wildcard)}, .includes = true};
  }
  WildcardScope scope;
  bool holds_id = false;
  if (projection.is_document()) {
    list_paths(projection.as_document(), "", [&](std::string path, Value flag) {
      if (path == "_id") {
        holds_id = flag.truthy();
      } else {
        scope.includes = flag.truthy();
        scope.listed.push_back(std::move(path));
      }
    });
  }
  if (scope.listed.empty()) scope.includes = holds_id;
  if (scope.includes == holds_id) scope.listed.emplace_back("_id");
  std::ranges::sort(scope.listed);
  return scope;
}

void check_projection(std::string_view wildcard, DocumentView projection) {
  if (wildcard != kEverything || projection.empty()) {
    fail(ErrorCode::kFailedToParse, "{} needs the key '$**', and at least one field", kProjection);
  }
  list_paths(projection, "", [](const std::string& path, Value flag) {
    if (flag.is_number() || flag.type() == Type::kBool) return;
    fail(kComputedField, "{} can only include or exclude '{}'", kProjection, path);
  });
  query::Projection::for_project(projection, {});
}

ErrorCode overlap_error(const WildcardScope& scope, Value projection) {
  if (projection.is_missing()) return kFieldInSubtree;
  if (scope.includes) return kFieldIncluded;
  return scope.listed == std::vector<std::string>{"_id"} ? kOnlyIdExcluded : kFieldNotExcluded;
}

void check_regular_fields(DocumentView key, std::string_view wildcard, Value projection) {
  if (wildcard == kEverything && projection.is_missing()) {
    fail(ErrorCode::kCannotCreateIndex, "a compound index on '$**' needs a {}", kProjection);
  }
  if (key.count() == query::kMaxKeyFields) {
    fail(ErrorCode::kCannotCreateIndex, "a wildcard counts as two of an index's {} fields",
         query::kMaxKeyFields);
  }
  const WildcardScope scope = scope_of(wildcard, projection);
  for (const Element& field : key) {
    if (field.name == wildcard || !scope.holds(field.name)) continue;
    fail(overlap_error(scope, projection), "the wildcard also covers the index's field '{}'",
         field.name);
  }
}

}  // namespace

bool WildcardScope::holds(std::string_view path) const {
  const auto covers = [path](const std::string& root) { return is_within(path, root); };
  return std::ranges::any_of(listed, covers) == includes;
}

bool WildcardScope::holds_all_below(std::string_view path) const {
  const auto is_below = [path](const std::string& root) { return is_within(root, path); };
  return holds(path) && (includes || std::ranges::none_of(listed, is_below));
}

bool WildcardScope::holds_any_below(std::string_view path) const {
  const auto is_below = [path](const std::string& root) { return is_within(root, path); };
  return holds(path) || (includes && std::ranges::any_of(listed, is_below));
}

// By whole top-level fields, since a change beside a listed path may make an array on the way to
// it.
bool WildcardKeys::depends_on(FunctionRef<bool(const query::FieldPath&)> may_change) const {
  const auto is_changed = [may_change](std::string_view path) {
    return may_change(query::FieldPath(path.substr(0, path.find('.'))));
  };
  return !scope_.includes || std::ranges::any_of(scope_.listed, is_changed) ||
         std::ranges::any_of(paths_, may_change);
}

std::uint32_t WildcardKeys::for_each_key(DocumentView document, Visit visit) const {
  std::vector<Value> values(paths_.size(), Value::min_key());
  for (std::size_t field = 0; field < paths_.size(); ++field) {
    if (field == path_field_ || field == path_field_ + 1) continue;
    const auto ignore = [](std::span<const Value>) {};
    if (query::for_each_key(document, {&paths_[field], 1}, ignore) != 0) {
      fail(kArrayInRegularField, "field '{}' of a compound wildcard index cannot hold an array",
           paths_[field].dotted());
    }
    values[field] = paths_[field].lookup(document);
  }
  bool has_leaves = false;
  const auto add_leaf = [&](std::string_view path, Value value) {
    values[path_field_] = path;
    values[path_field_ + 1] = value;
    has_leaves = true;
    visit(values);
  };
  LeafSearch leaves(scope_, add_leaf);
  leaves.search(document);
  if (!has_leaves && path_field_ != 0) visit(values);
  return leaves.array_bits();
}

std::uint32_t WildcardKeys::array_bits(const query::FieldPath& path) {
  std::uint32_t bits = 0;
  for (std::size_t count = 1; count <= path.size(); ++count) bits |= array_bit(path.prefix(count));
  return bits;
}

const WildcardKeys* wildcard_of(const Index& index) {
  return dynamic_cast<const WildcardKeys*>(index.key_maker.get());
}

Document complete_wildcard_spec(DocumentView spec) {
  const DocumentView key = spec["key"].as_document();
  std::string_view wildcard;
  for (const Element& field : key) {
    if (!is_wildcard_path(field.name)) continue;
    if (!wildcard.empty()) fail(kTwoWildcards, "an index has at most one wildcard field");
    wildcard = field.name;
  }
  if (spec["unique"].truthy() || spec["sparse"].truthy() || spec.has("expireAfterSeconds") ||
      equal(spec["v"], 1)) {
    fail(ErrorCode::kCannotCreateIndex,
         "a wildcard index cannot be unique, sparse, a TTL index or of version 1");
  }
  const Value projection = spec[kProjection];
  if (!projection.is_missing()) check_projection(wildcard, projection.as_document());
  if (key.count() > 1) check_regular_fields(key, wildcard, projection);
  return Document(spec);
}

std::shared_ptr<const KeyMaker> make_wildcard(Index& index) {
  const auto wildcard =
      std::ranges::find_if(index.paths, is_wildcard_path, &query::FieldPath::dotted);
  const auto position = wildcard - index.paths.begin();
  WildcardScope scope = scope_of(wildcard->dotted(), index.spec[kProjection]);
  index.paths.emplace(wildcard, "$_path");
  index.fields.insert(index.fields.begin() + position, IndexField{.derived = true});
  return std::make_shared<WildcardKeys>(std::move(scope), index.paths, position);
}

}  // namespace ostraca::shard
