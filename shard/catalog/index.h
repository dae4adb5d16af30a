#pragma once

#include <atomic>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "proto/key.h"
#include "server/query/field_path.h"
#include "shard/storage/keys.h"

namespace ostraca::query {
class Filter;
}

namespace ostraca::shard {

class KeyMaker;
struct IndexKind;

struct IndexField {
  Direction direction = Direction::kAscending;
  bool hashed = false;
  // The index's kind makes up the values (terms, cells). They are stored without collation, and
  // say nothing to a filter, a sort or a projection except through that kind.
  bool derived = false;
};

// Shared by all versions of an index's definition on this member.
struct IndexUsage {
  IndexUsage();

  std::atomic<std::int64_t> operations = 0;
  const Date since;
};

struct Index {
  // `spec` has been checked and is in the form that listIndexes shows.
  Index(DocumentView spec, TableId table);

  Document spec;
  TableId table;
  // Writers maintain every index; readers use only those that are ready.
  bool ready = true;
  // Bit i is set once some document has had an array on the path of field i, or several keys there.
  std::uint32_t multikey_fields = 0;
  std::shared_ptr<IndexUsage> usage = std::make_shared<IndexUsage>();

  // Derived from the spec.
  std::string name;
  const IndexKind* kind = nullptr;
  std::shared_ptr<const KeyMaker> key_maker;  // Null if the keys are the values at `paths`.
  std::vector<query::FieldPath> paths;        // Side by side, as query::for_each_key() takes them.
  std::vector<IndexField> fields;             // One for each path.
  const Collator* collator = nullptr;
  std::shared_ptr<const query::Filter> partial_filter;  // Null if it is for every document.
  std::optional<std::int64_t> expire_after_seconds;
  bool unique = false;          // An entry's key has no record id. True of _id_ as well.
  bool prepare_unique = false;  // It has one, but the index takes no new duplicates.
  bool sparse = false;
  // It is the table of records, whose keys look like those of an index that is not unique.
  bool clustered = false;
  bool hidden = false;  // Kept up to date, but the planner does not see it.

  bool is_id() const { return name == "_id_" || clustered; }
  bool is_multikey(std::size_t field) const { return (multikey_fields >> field & 1) != 0; }
  DocumentView key_pattern() const { return spec["key"].as_document(); }
  const Collator* collator_of(std::size_t field) const {
    return fields[field].derived ? nullptr : collator;
  }
  void count_use() const { usage->operations.fetch_add(1, std::memory_order_relaxed); }
  // An index that was made unique later keeps the entries that it had.
  bool is_converted() const { return !unique && spec["unique"].truthy(); }
  void mark_converted() {
    unique = false;
    prepare_unique = true;
  }
  // The same index, with the same entries, under a changed spec.
  Index with_spec(DocumentView changed) const;
};

}  // namespace ostraca::shard
