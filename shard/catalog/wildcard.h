#pragma once

#include "shard/catalog/index_kind.h"

// A wildcard index has a key for each leaf of a document. The "$**" of its key pattern is stored as
// two fields: the leaf's path, without array positions, and its value.
namespace ostraca::shard {

inline constexpr std::string_view kWildcardKind = "wildcard";

inline bool is_wildcard_path(std::string_view path) {
  return path == "$**" || path.ends_with(".$**");
}

// The paths that the index holds.
struct WildcardScope {
  std::vector<std::string> listed;  // Sorted.
  bool includes = false;            // Whether it holds what is listed, or all else.

  bool operator==(const WildcardScope&) const = default;
  bool holds(std::string_view path) const;
  bool holds_all_below(std::string_view path) const;
  bool holds_any_below(std::string_view path) const;
};

// The other fields of such an index never hold arrays. So its multikey bits instead stand for the
// hashes of the paths that have, and a query on any other path keeps tight bounds and its order.
class WildcardKeys final : public KeyMaker {
 public:
  WildcardKeys(WildcardScope scope, std::vector<query::FieldPath> paths, std::size_t path_field)
      : scope_(std::move(scope)), paths_(std::move(paths)), path_field_(path_field) {}

  std::uint32_t for_each_key(DocumentView document, Visit visit) const override;
  bool depends_on(FunctionRef<bool(const query::FieldPath&)> may_change) const override;

  const WildcardScope& scope() const { return scope_; }
  // Among Index::fields; the value is the next. A document without leaves has MinKey in both if the
  // index has fields before them, and otherwise no key.
  std::size_t path_field() const { return path_field_; }
  // The multikey bits of the path and of all that lead to it.
  static std::uint32_t array_bits(const query::FieldPath& path);

 private:
  WildcardScope scope_;
  std::vector<query::FieldPath> paths_;
  std::size_t path_field_;
};

const WildcardKeys* wildcard_of(const Index& index);  // Null for another kind.

Document complete_wildcard_spec(DocumentView spec);
std::shared_ptr<const KeyMaker> make_wildcard(Index& index);

}  // namespace ostraca::shard
