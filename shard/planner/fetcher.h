#pragma once

#include <optional>

#include "shard/index/stored_record.h"
#include "shard/planner/scan.h"

namespace ostraca::shard {

// Reads and filters the records of one stage. Of long arrays it fetches what the filter needs, and
// then, for a document that matches, what the context does.
class Fetcher {
 public:
  Fetcher(ScanContext& context, query::Filter filter)
      : context_(context),
        filter_(std::move(filter)),
        reader_(context.snapshot, context.collection) {}

  const query::Filter& filter() const { return filter_; }

  // As RecordReader's.
  bool find(const RecordId& id) { return reader_.find(id); }
  void take(const Cursor& records) {
    context_.missed_cache |= records.missed_cache();
    reader_.take(records);
  }

  // Whether that record matches. If so, its document lasts until the next record is read.
  bool accept(DocumentView& document) {
    if (reader_.is_segmented()) [[unlikely]]
      return accept_segmented(document);
    document = reader_.whole();
    return filter_.matches(document);
  }

 private:
  bool accept_segmented(DocumentView& document);

  ScanContext& context_;
  query::Filter filter_;
  RecordReader reader_;
  std::optional<query::NeededFields> filter_needs_;  // From the first segmented record on.
};

}  // namespace ostraca::shard
