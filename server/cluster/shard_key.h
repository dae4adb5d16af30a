#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "proto/compare.h"
#include "server/cluster/key_ranges.h"
#include "server/query/field_path.h"

namespace ostraca::query {
class Filter;
}

namespace ostraca::cluster {

// A pattern such as {tenant: 1, _id: "hashed"}. Immutable.
//
// A *key* is the fields' ascending proto/key.h bytes, with the hash in place of a hashed field.
// A *bound* is a chunk's min or max as config.chunks shows it: a document with the pattern's fields
// in order, dotted names flat, and the hashed field already hashed.
class ShardKey {
 public:
  // Throws the errors of shardCollection.
  explicit ShardKey(DocumentView pattern);

  DocumentView pattern() const { return pattern_; }
  std::span<const query::FieldPath> paths() const { return paths_; }
  // The position of the hashed field, if there is one.
  std::optional<std::size_t> hashed_field() const { return hashed_field_; }
  bool operator==(const ShardKey& other) const {
    return paths_ == other.paths_ && hashed_field_ == other.hashed_field_;
  }

  // A missing field counts as null. An array on a path throws Error(ShardKeyNotFound).
  std::string key_of(DocumentView document) const;
  void append_key(std::string& key, DocumentView document) const;

  Document global_min() const;
  Document global_max() const;
  // The global bounds give kLeastKey and kKeyLimit, so the last chunk holds MaxKey values too.
  // Throws Error(BadValue) if `bound` is not one.
  std::string key_of_bound(DocumentView bound) const;
  KeyRange range_of(DocumentView min, DocumentView max) const {
    return {key_of_bound(min), key_of_bound(max)};
  }
  // The bound that has the same key as a stored document.
  Document bound_of(DocumentView document) const;
  // From the `find` of split and moveChunk, which must give every field by equality, unhashed.
  // Throws Error(ShardKeyNotFound).
  Document bound_from_find(DocumentView filter) const;
  // From `middle`, `bounds`, `min` or `max`, whose fields may be nested or in another order.
  // Throws Error(BadValue) unless it has exactly the key's fields.
  Document bound_from_middle(DocumentView middle) const;

  // The one key that matching documents can have, if the filter fixes every field by equality.
  // `collator` is the filter's.
  std::optional<std::string> exact_key(const query::Filter& filter,
                                       const Collator* collator = nullptr) const;
  // The same for a filter that has not been parsed and has no collation. It sees only top-level
  // equalities, so finding none proves nothing.
  std::optional<std::string> exact_key_unparsed(DocumentView filter) const;
  // Holds the key of every document that can match.
  KeyRanges ranges_for(const query::Filter& filter) const;

 private:
  // Gives a field's value, unhashed, or a missing value to give up.
  using Lookup = FunctionRef<Value(const query::FieldPath&)>;

  Value stored_form(std::size_t field, Value value) const;
  bool append_fields(std::string& key, Lookup lookup) const;
  std::optional<Document> make_bound(Lookup lookup) const;
  Document uniform_bound(Value value) const;
  KeyRanges ranges_for_fields(const query::Filter& filter) const;

  Document pattern_;
  std::vector<query::FieldPath> paths_;
  std::optional<std::size_t> hashed_field_;
};

}  // namespace ostraca::cluster
