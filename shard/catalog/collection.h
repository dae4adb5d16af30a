#pragma once

#include <atomic>
#include <memory>
#include <string>
#include <vector>

#include "proto/key.h"
#include "proto/namespace.h"
#include "server/query/field_path.h"
#include "shard/storage/keys.h"

namespace ostraca::shard {

// Among a collection's options only while it is enabled.
inline constexpr std::string_view kImagesOption = "changeStreamPreAndPostImages";

struct IndexField {
  Direction direction = Direction::kAscending;
  bool hashed = false;
};

struct Index {
  // `spec` has been checked and is in the form that listIndexes shows.
  Index(DocumentView spec, TableId table);

  Document spec;
  TableId table;
  // Writers maintain every index; readers use only those that are ready.
  bool ready = true;
  // Bit i is set once some document has had an array on the path of field i.
  std::uint32_t multikey_fields = 0;

  // Derived from the spec.
  std::string name;
  std::vector<query::FieldPath> paths;  // Side by side, as query::for_each_key() takes them.
  std::vector<IndexField> fields;       // One for each path.
  bool unique = false;                  // True of _id_ as well.
  bool sparse = false;

  bool is_multikey(std::size_t field) const { return (multikey_fields >> field & 1) != 0; }
  DocumentView key_pattern() const { return spec["key"].as_document(); }
};

// Shared by all versions of a collection's definition. The sizes count applied writes, documents
// that the shard does not own included.
struct Totals {
  std::atomic<std::int64_t> documents = 0;
  std::atomic<std::int64_t> bytes = 0;
  std::atomic<std::uint64_t> last_record = 0;  // The highest RecordId given out.
};

// A collection's definition. A published one never changes: a writer copies it, edits the copy
// and passes that to Writer::set_collection().
struct Collection {
  Namespace name;
  Uuid uuid;
  Document options;  // As listCollections shows them.
  TableId table{};
  std::vector<Index> indexes;  // The first is _id_.
  std::shared_ptr<Totals> totals = std::make_shared<Totals>();

  bool keeps_images() const { return options.has(kImagesOption); }
  const Index& id_index() const { return indexes.front(); }
  const Index* find_index(std::string_view index_name) const;

  Document encode() const;
  static Collection decode(DocumentView stored);
};

}  // namespace ostraca::shard
