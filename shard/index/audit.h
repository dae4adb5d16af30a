#pragma once

#include <string>
#include <vector>

#include "proto/function_ref.h"
#include "shard/catalog/collection.h"
#include "shard/storage/snapshot.h"

namespace ostraca::shard {

// What a comparison of a collection's records with its ready indexes has found.
struct Audit {
  static constexpr std::size_t kMaxExamples = 100;  // In each list.

  struct OfIndex {
    const Index* index = nullptr;
    std::int64_t entries = 0;
    std::int64_t missing = 0;  // Or there with a wrong value.
    std::int64_t extra = 0;
    bool lacks_multikey = false;

    bool valid() const { return missing == 0 && extra == 0 && !lacks_multikey; }
  };

  std::int64_t records = 0;
  std::int64_t invalid_records = 0;
  std::int64_t stray_segments = 0;  // Those of no sound record.
  std::vector<OfIndex> indexes;
  std::vector<Document> corrupt_records;
  std::vector<Document> missing_entries;
  std::vector<Document> extra_entries;
};

// It reads every record and every entry, so call it inside net::run_blocking(). `visit` sees each
// sound document. The result refers to the collection.
Audit audit_collection(const Snapshot& snapshot, const Collection& collection,
                       FunctionRef<void(DocumentView)> visit);

}  // namespace ostraca::shard
