#pragma once

#include <span>

#include "shard/catalog/index.h"

// A kind of index is a row in index_kind.cpp: how its specification is checked and how its keys are
// made. How queries read it is a row in shard/planner/access_path.cpp.
namespace ostraca::shard {

// Makes the keys of an index whose keys are not simply a document's values. Immutable; any thread.
class KeyMaker {
 public:
  // One value for each of Index::fields, which need last only for the call.
  using Visit = FunctionRef<void(std::span<const Value>)>;

  virtual ~KeyMaker() = default;
  // There may be no keys, or repeats. Returns bits for Index::multikey_fields, of which at least
  // one is set if there are several keys. Throws for a document that cannot be indexed.
  virtual std::uint32_t for_each_key(DocumentView document, Visit visit) const = 0;
  // Whether the keys may differ after an update that changes only paths for which this is true.
  virtual bool depends_on(FunctionRef<bool(const query::FieldPath&)> may_change) const = 0;
};

struct IndexKind {
  // As a key pattern spells it: "hashed" in {a: "hashed"}.
  std::string_view name;
  // Checks what is special to the kind, and returns the spec with its defaults filled in and its
  // key in the stored form. The common options have been checked, and all are put in order later.
  // It must accept its own result.
  Document (*complete_spec)(DocumentView spec) = nullptr;
  // Given an index with all else filled in, whose paths and fields it may change. The result must
  // not refer to the index or its spec, since both are copied.
  std::shared_ptr<const KeyMaker> (*make_key_maker)(Index& index) = nullptr;
  bool allows_collation = true;
};

// For complete_spec: the options that it has settled, and the rest of the spec.
Document with_other_options(Builder& completed, DocumentView spec);

// Throws Error(CannotCreateIndex) for a key pattern that names an unknown kind, or two kinds.
const IndexKind& index_kind_of(DocumentView key_pattern);

}  // namespace ostraca::shard
