#pragma once

#include "shard/transaction/writer.h"

namespace ostraca::shard {

class LockedRecord;

// A capped collection's exact size, for one step. Totals lack the writes that are not applied yet,
// so the size is also kept in a row. Every write holds that row's lock, which also makes records
// appear in the order of their ids, as tailable cursors need.
class CappedSize {
 public:
  // Throws in a transaction, which would keep every other writer out for as long as it lasts.
  CappedSize(Writer& writer, const Namespace& name);

  void add(std::int64_t documents, std::int64_t bytes);
  // Erases the oldest records, down to the limits or for as much as suits one step, and says
  // whether it stopped for the second reason. The last record stays, whatever its size.
  bool trim();
  void save();

 private:
  struct Row {
    std::int64_t documents = 0;
    std::int64_t bytes = 0;
    std::uint64_t oldest = 1;  // No record has a lower id.
  };

  bool lock_oldest(LockedRecord& record);

  Writer& writer_;
  const Namespace& name_;
  std::shared_ptr<const Collection> collection_;
  Row row_;
};

}  // namespace ostraca::shard
