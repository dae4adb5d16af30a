#pragma once

#include <memory>

#include "proto/function_ref.h"

namespace ostraca::query {

class GroupTable;
struct GroupSpec;

// A Source that may be able to fill the groups of the next stage without making its rows.
class GroupFeeder {
 public:
  virtual ~GroupFeeder() = default;

  // Comes before the first row. If it returns true, feed() is called in the place of next(). If
  // not, the Source may still leave out the rows that would change no group.
  virtual bool offer(const std::shared_ptr<const GroupSpec>& spec) = 0;
  // Does a bounded amount of work, less if the table becomes full, and says whether more is left.
  virtual bool feed(GroupTable& table, FunctionRef<bool()> is_full) = 0;
};

}  // namespace ostraca::query
