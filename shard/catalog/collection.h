#pragma once

#include <atomic>
#include <memory>
#include <string>
#include <vector>

#include "proto/namespace.h"
#include "shard/catalog/index.h"
#include "shard/catalog/key_sampler.h"
#include "shard/catalog/rollup.h"

namespace ostraca::shard {

class Validation;
struct TimeSeries;

// Among a collection's options only while it is enabled.
inline constexpr std::string_view kImagesOption = "changeStreamPreAndPostImages";

// Shared by all versions of a collection's definition. The sizes count applied writes, documents
// that the shard does not own included.
struct Totals {
  std::atomic<std::int64_t> documents = 0;
  std::atomic<std::int64_t> bytes = 0;
  std::atomic<std::uint64_t> last_record = 0;  // The highest RecordId given out.
  std::atomic<std::int64_t> scans = 0;         // Of all its records, since this process started.
  std::atomic<std::int64_t> tailable_scans = 0;
  KeySampler touches;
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
  // Derived from the options when the definition is published; null if they ask nothing.
  std::shared_ptr<const Validation> validation;
  std::shared_ptr<const TimeSeries> series;  // Likewise; null unless it is a time series.
  TableId cap_table{};      // If it is capped: has one row, for shard/index/capped.h.
  TableId segment_table{};  // For the elements of long arrays: see shard/storage/segments.h.
  std::vector<Rollup> rollups;

  bool is_capped() const { return cap_table != TableId{}; }
  bool is_clustered() const { return id_index().clustered; }
  bool keeps_images() const { return options.has(kImagesOption); }
  const Index& id_index() const { return indexes.front(); }
  RecordId clustered_id(Value id) const;  // Where a clustered collection has this _id.
  void set_options(DocumentView changed);
  const Index* find_index(std::string_view index_name) const;
  // Whether a materialized view reads this field, a part of it or a field that holds it. A write
  // may leave any other out of both the old and the new document that it gives to the rollups.
  bool views_read(std::string_view dotted_path) const;
  std::vector<TableId> tables() const;
  void keep_usage_of(const Collection& earlier);

  Document encode() const;
  static Collection decode(DocumentView stored);
};

// While a collection is copied to this shard to be resharded or moved, it grows under such a name.
Namespace name_of_copy(const Namespace& original);
Namespace name_of_original(const Namespace& copy);
bool is_name_of_copy(const Namespace& name);

// That of a collection with these options.
Document id_index_spec(DocumentView options);

}  // namespace ostraca::shard
