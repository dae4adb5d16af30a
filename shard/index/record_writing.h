#pragma once

#include <string>

#include "proto/arena.h"
#include "shard/index/stored_record.h"
#include "shard/transaction/writer.h"

// Storing documents in records, with their long arrays in segments. Like the Writer's members of
// the same names, these keep the totals and leave the indexes to the caller.
namespace ostraca::shard {

// A change event takes its document from the write set, which must then have all of it.
enum class Rewrite : bool { kChangedSegments, kEverything };

RecordId insert_record(Writer& writer, const Collection& collection, DocumentView document);
void replace_record(Writer& writer, const Collection& collection, const RecordId& id,
                    DocumentView old_document, DocumentView new_document, Rewrite rewrite);
void erase_record(Writer& writer, const Collection& collection, const RecordId& id,
                  DocumentView old_document);

// A head after an update of its skeleton, which has at most added elements to the long arrays. It
// has the old head's segments, and refers to that head and to the update's result.
class UpdatedHead {
 public:
  UpdatedHead(const Head& old, DocumentView updated);
  UpdatedHead(const UpdatedHead&) = delete;
  UpdatedHead& operator=(const UpdatedHead&) = delete;

  const Head& head() const { return head_; }
  // The new skeleton, but with the added elements in their arrays.
  DocumentView updated() const { return updated_; }
  // Whether another array has become long, for which the whole document must be stored.
  bool has_outgrown() const;

 private:
  DocumentView updated_;
  std::string skeleton_;
  Arena tails_;
  Head head_;
};

// `record` holds the old head.
void replace_head(Writer& writer, const Collection& collection, const RecordId& id,
                  LockedRecord& record, const UpdatedHead& updated);

}  // namespace ostraca::shard
