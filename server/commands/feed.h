#pragma once

#include "server/net/task.h"
#include "server/query/source.h"

namespace ostraca {

// The rows of a cursor that stays open at its end. next() gives those that are ready and never
// waits for more.
class Feed : public query::Source {
 public:
  // After a next() that gave no rows: returns true as soon as another is worth trying, and false
  // at the deadline, or when a router needs to hear a change stream's position.
  virtual bool wait(net::Deadline deadline) = 0;

  // Whether the last next() gave no rows. The stages that follow then hold none either.
  bool is_drained() const { return is_drained_; }

 protected:
  using Source::Source;

  virtual bool add_rows(query::Batch& batch) = 0;  // As fill().

 private:
  bool fill(query::Batch& batch) final {
    const bool more = add_rows(batch);
    is_drained_ = batch.rows.empty();
    return more;
  }

  bool is_drained_ = false;
};

}  // namespace ostraca
