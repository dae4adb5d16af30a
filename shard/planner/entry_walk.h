#pragma once

#include "shard/index/stored_record.h"
#include "shard/planner/scan.h"

// What the stages share that read the derived fields of an index's keys.
namespace ostraca::shard {

// The bounds that a filter puts on each field of an index that is neither derived nor multikey.
std::vector<query::IntervalSet> plain_bounds(const Index& index, const query::Filter& filter);

// Goes through the entries within bounds, in ascending order. No field's bounds are empty.
class EntryWalk {
 public:
  EntryWalk(ScanContext& context, const Index& index, std::span<const query::IntervalSet> bounds);

  // Takes one step, unless done(), and says whether it is now at an entry within the bounds.
  bool step();
  bool done() const { return done_; }

  RecordId id() const;
  Value scalar_at(std::size_t field) const;  // A number or a timestamp.

 private:
  ScanContext& context_;
  const Index& index_;
  IndexBounds bounds_;
  std::unique_ptr<Cursor> cursor_;
  std::string target_;
  bool must_seek_ = false;
  bool done_ = false;
};

// Holds the record that such a stage is looking at.
class CandidateReader {
 public:
  // The stage tests documents against `filter`.
  CandidateReader(ScanContext& context, const query::Filter& filter)
      : context_(context), reader_(context.snapshot, context.collection) {
    filter.add_needed_fields(context.needed);
  }

  // Empty only if the table has been dropped, which the runner reports.
  std::optional<DocumentView> read(const RecordId& id);
  // A copy of the document with that metadata, which lasts until the next such call.
  DocumentView annotate(DocumentView document, DocumentView metadata);

 private:
  ScanContext& context_;
  RecordReader reader_;
  Builder annotated_;
};

// Adds "inputStage": FETCH over IXSCAN, which is how MongoDB shows what such a stage does itself.
void describe_reading(Builder& out, const Index& index, const query::Filter& filter);

}  // namespace ostraca::shard
